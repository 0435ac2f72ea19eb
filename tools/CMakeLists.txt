add_subdirectory(opt)
add_subdirectory(library)

find_package(CLI11 REQUIRED)

add_executable(reprise
  main.cpp command_line.cpp compile.cpp line_reader.cpp loaded_model.cpp model_text.cpp output.cpp
  tokenize.cpp
  bench/bench.cpp bench/cache.cpp bench/conversations.cpp bench/kernels.cpp bench/session.cpp
  bench/steps.cpp bench/tree.cpp
  inspect/inspect.cpp inspect/plan_report.cpp inspect/program_report.cpp
  run/answer.cpp run/plan_dump.cpp run/request.cpp run/run.cpp
  score/answer.cpp score/linear_head.cpp score/request.cpp score/score.cpp
  verify/checks.cpp verify/probe.cpp verify/verify.cpp)
target_link_libraries(reprise PRIVATE reprise_compiler reprise_engine reprise_hub reprise_template
                                      CLI11::CLI11)
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0
                            COMPILE_DEFINITIONS REPRISE_VERSION="${PROJECT_VERSION}")
