add_subdirectory(opt)

find_package(CLI11 REQUIRED)

add_executable(reprise
  main.cpp command_line.cpp loaded_model.cpp model_text.cpp output.cpp compile.cpp tokenize.cpp
  bench/bench.cpp
  run/answer.cpp run/line_reader.cpp run/request.cpp run/run.cpp
  verify/checks.cpp verify/probe.cpp verify/verify.cpp)
target_link_libraries(reprise PRIVATE reprise_compiler reprise_engine reprise_hub reprise_template
                                      reprise_tokenizer CLI11::CLI11)
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0
                            COMPILE_DEFINITIONS REPRISE_VERSION="${PROJECT_VERSION}")
