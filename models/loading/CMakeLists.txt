add_library(reprise_loading STATIC memory_planner.cpp model_check.cpp model_files.cpp option_table.cpp)
target_link_libraries(reprise_loading PUBLIC reprise_model_text reprise_session
                                      PRIVATE reprise_adapters reprise_hub reprise_load_weights reprise_schema)
