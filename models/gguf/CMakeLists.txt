add_library(reprise_gguf STATIC architecture.cpp checkpoint.cpp control_vectors.cpp faults.cpp
                                joined_tensors.cpp keys.cpp mmproj.cpp recipes.cpp settings.cpp)
target_link_libraries(reprise_gguf PUBLIC reprise_checkpoint)

add_library(reprise_load_weights STATIC load_weights.cpp)
target_link_libraries(reprise_load_weights PUBLIC reprise_weights PRIVATE reprise_gguf)
