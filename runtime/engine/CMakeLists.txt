add_library(reprise_engine STATIC cache_client.cpp engine.cpp sequence.cpp)
target_link_libraries(reprise_engine PUBLIC reprise_device_cache)
