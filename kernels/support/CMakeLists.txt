find_package(fmt REQUIRED)

add_library(reprise_support STATIC format.cpp)
target_link_libraries(reprise_support PRIVATE fmt::fmt-header-only)
