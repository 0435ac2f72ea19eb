add_library(reprise_checkpoint STATIC checkpoint_tensors.cpp gguf.cpp gguf_files.cpp mtp_file.cpp
                                      quantised_blocks.cpp quantised_matrix.cpp quantised_shapes.cpp
                                      row_ranges.cpp safetensors.cpp stored_tensor.cpp)
target_link_libraries(reprise_checkpoint PUBLIC reprise_codecs reprise_io)
set_source_files_properties(quantised_blocks.cpp quantised_matrix.cpp stored_tensor.cpp
                            PROPERTIES COMPILE_OPTIONS -O3)

add_library(reprise_weights STATIC adapter_assembly.cpp adapter_pool.cpp assembler.cpp
                                   device_weights.cpp host_table.cpp recorded_tensors.cpp)
target_link_libraries(reprise_weights PUBLIC reprise_checkpoint reprise_kernels reprise_program)
