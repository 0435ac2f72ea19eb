add_executable(image_driver image_driver.cpp)
target_link_libraries(image_driver PRIVATE reprise_images)
set_target_properties(image_driver PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
