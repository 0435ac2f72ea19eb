add_executable(template_driver template_driver.cpp)
target_link_libraries(template_driver PRIVATE reprise_template)
set_target_properties(template_driver PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
