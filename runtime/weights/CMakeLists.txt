find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

add_library(reprise_checkpoint STATIC checkpoint_tensors.cpp safetensors.cpp fingerprint.cpp)
target_include_directories(reprise_checkpoint SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(reprise_checkpoint PUBLIC reprise_io)

add_library(reprise_weights STATIC device_weights.cpp recorded_tensors.cpp)
target_link_libraries(reprise_weights PUBLIC reprise_checkpoint reprise_kernels reprise_program)
