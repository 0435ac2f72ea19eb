add_subdirectory(answer)
add_subdirectory(template)
add_subdirectory(tokenizer)

add_library(reprise_plan_text STATIC plan_text.cpp)
target_link_libraries(reprise_plan_text PUBLIC reprise_plan reprise_tokenizer)
