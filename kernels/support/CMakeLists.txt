find_package(Boost 1.81 CONFIG REQUIRED)
find_package(fmt REQUIRED)

add_library(reprise_support STATIC format.cpp pinned_double.cpp pinned_float.cpp)
target_link_libraries(reprise_support PRIVATE Boost::headers fmt::fmt-header-only)
