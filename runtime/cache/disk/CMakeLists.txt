find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)

add_custom_command(
  OUTPUT entry_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums ${CMAKE_CURRENT_SOURCE_DIR}/entry.fbs
  DEPENDS entry.fbs)

# Reading and listing entries needs no device.
add_library(reprise_cache_files STATIC entry.cpp entry_generated.h folder.cpp index.cpp)
target_include_directories(reprise_cache_files SYSTEM PRIVATE ${FLATBUFFERS_INCLUDE_DIR})
target_link_libraries(reprise_cache_files PUBLIC reprise_io PRIVATE OpenSSL::Crypto)

add_library(reprise_disk_tier STATIC disk_tier.cpp identity.cpp transfer.cpp writer.cpp)
target_link_libraries(reprise_disk_tier PUBLIC reprise_cache_files reprise_executor
                                        PRIVATE reprise_schema)
