reprise_add_test(tokenizer_test SOURCES tokenizer_test.cpp LIBRARIES reprise_tokenizer)

add_executable(tokenizer_driver tokenizer_driver.cpp)
target_link_libraries(tokenizer_driver PRIVATE reprise_tokenizer reprise_io)
set_target_properties(tokenizer_driver PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
