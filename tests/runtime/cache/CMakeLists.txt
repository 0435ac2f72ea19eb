# It links no kernel and no compiler.
reprise_add_test(cache_test SOURCES cache_rig.cpp cache_walk_test.cpp disk_tier_test.cpp memory_store.cpp
                                    prefix_cache_test.cpp shared_tier_test.cpp
                 LIBRARIES reprise_cache reprise_shared_tier)

# The schema may only have been appended to since its release.
add_test(NAME cache_entry_conforms_to_version1
         COMMAND ${FLATC} --conform ${CMAKE_CURRENT_SOURCE_DIR}/released/version1.fbs
                 ${PROJECT_SOURCE_DIR}/runtime/cache/disk/entry.fbs)
