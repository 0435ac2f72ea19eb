add_library(reprise_plan STATIC merge.cpp plan.cpp plan_file.cpp replay.cpp rounds.cpp schedule.cpp
                                stretches.cpp)
target_link_libraries(reprise_plan PUBLIC reprise_device_cache PRIVATE reprise_schema)
