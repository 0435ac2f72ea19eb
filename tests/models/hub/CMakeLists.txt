add_executable(hub_driver hub_driver.cpp)
target_link_libraries(hub_driver PRIVATE reprise_hub reprise_support)
set_target_properties(hub_driver PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
