add_library(reprise_scoring STATIC answer.cpp binding.cpp captions.cpp generating_plan.cpp
                                  linear_head.cpp plan_files.cpp request.cpp)
target_link_libraries(reprise_scoring PUBLIC reprise_loading reprise_plan_text reprise_requests
                                      PRIVATE reprise_schema)
