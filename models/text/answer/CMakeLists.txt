add_library(reprise_answer STATIC
  answer_parser.cpp argument_types.cpp call_format.cpp json_calls.cpp stop_strings.cpp
  tagged_calls.cpp)
target_link_libraries(reprise_answer PUBLIC reprise_template)
