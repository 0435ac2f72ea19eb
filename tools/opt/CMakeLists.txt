add_executable(reprise-opt main.cpp)
target_link_libraries(reprise-opt PRIVATE reprise_compiler reprise_ir MLIROptLib)
