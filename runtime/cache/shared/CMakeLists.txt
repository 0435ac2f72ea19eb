find_package(Boost 1.81 CONFIG REQUIRED)
find_package(CURL 7.88 REQUIRED)

# The tier reaches objects through an ObjectStore and blocks through a BlockMemory.
add_library(reprise_shared_tier STATIC crew.cpp object.cpp patient_store.cpp restoring.cpp saving.cpp
                                       search.cpp shared_tier.cpp)
target_link_libraries(reprise_shared_tier PUBLIC reprise_disk_tier)

add_library(reprise_s3 STATIC s3_settings.cpp s3_store.cpp)
target_link_libraries(reprise_s3 PUBLIC reprise_io PRIVATE Boost::headers CURL::libcurl)

add_library(reprise_fingerprint STATIC fingerprint.cpp)
target_link_libraries(reprise_fingerprint PUBLIC reprise_executor)
