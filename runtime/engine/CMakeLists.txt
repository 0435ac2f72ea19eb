add_library(reprise_engine STATIC engine.cpp sequence.cpp)
target_link_libraries(reprise_engine PUBLIC reprise_executor)
