reprise_add_test(kernel_test
  SOURCES grid.cpp sequence_rig.cpp activations_test.cpp adapt_test.cpp attention_test.cpp
          block_index_test.cpp contract_test.cpp device_test.cpp experts_test.cpp
          gdn_conv_test.cpp gdn_scan_test.cpp kv_codec_test.cpp
          linear_test.cpp norm_test.cpp packed_test.cpp pinned_math_test.cpp readout_test.cpp thread_pool_test.cpp
          tower_test.cpp unfused_test.cpp
  LIBRARIES reprise_packer reprise_program reprise_test_back_end)
# The float64 references are the tests' own code.
target_compile_options(kernel_test PRIVATE -O1)

add_executable(codec_driver codec_driver.cpp)
target_link_libraries(codec_driver PRIVATE reprise_gguf reprise_quantised)
set_target_properties(codec_driver PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
