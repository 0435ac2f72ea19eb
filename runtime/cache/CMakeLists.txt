# The cache only tracks blocks and decides; a Copier moves the bytes. So it needs no device.
add_library(reprise_cache STATIC block_store.cpp cache_map.cpp cold_tier.cpp eviction.cpp invariants.cpp
            kept_scores.cpp ladder.cpp mount.cpp payoff.cpp prefix_cache.cpp ranking.cpp scores.cpp
            tree.cpp)
target_link_libraries(reprise_cache PUBLIC reprise_state reprise_io)

add_subdirectory(disk)
add_subdirectory(shared)

add_library(reprise_device_cache STATIC device_cache.cpp)
target_link_libraries(reprise_device_cache PUBLIC reprise_cache reprise_executor reprise_disk_device
                      reprise_fingerprint reprise_s3 reprise_shared_tier)
