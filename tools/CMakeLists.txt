add_subdirectory(opt)

find_package(Boost 1.81 CONFIG REQUIRED)
find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_library(REPRISE_LIBEDIT edit REQUIRED)
find_library(REPRISE_LIBZMQ zmq REQUIRED)

add_executable(reprise
  main.cpp cache.cpp cache_bucket.cpp command_help.cpp command_line.cpp compile.cpp
  line_reader.cpp output.cpp stand_ins.cpp tokenize.cpp
  batch/batch.cpp batch/envelope.cpp batch/line_jobs.cpp batch/output_file.cpp batch/progress_bar.cpp
  bench/bench.cpp bench/cache.cpp bench/conversations.cpp bench/kernels.cpp bench/kv.cpp
  bench/images.cpp bench/kept_routes.cpp bench/kv_quality.cpp bench/load.cpp bench/serve.cpp
  bench/calibrate.cpp bench/disk.cpp bench/experts.cpp bench/predict.cpp bench/routes.cpp bench/spec.cpp
  bench/remote.cpp bench/session.cpp bench/steps.cpp bench/tree.cpp
  inspect/inspect.cpp inspect/memory_report.cpp inspect/plan_report.cpp inspect/program_graph.cpp
  inspect/program_report.cpp
  plan_dump.cpp run/chat.cpp run/line_editor.cpp run/run.cpp run/terminal_chat.cpp
  score.cpp
  serve/cache_view.cpp serve/engine_queue.cpp serve/exchange.cpp serve/footprint.cpp serve/grace.cpp serve/lanes.cpp
  serve/line_writer.cpp serve/mailbox.cpp serve/memory_budget.cpp serve/metrics.cpp serve/serve.cpp
  serve/kv_events.cpp serve/prometheus.cpp serve/server.cpp serve/server_log.cpp serve/turnstile.cpp
  serve/http/api_key.cpp serve/http/connection.cpp serve/http/listener.cpp serve/http/site_guard.cpp
  serve/http/workers.cpp
  verify/checks.cpp verify/drafts.cpp verify/probe.cpp verify/verify.cpp)
add_subdirectory(serve/page)
add_subdirectory(simulate)
target_link_libraries(reprise PRIVATE reprise_api reprise_cache_files reprise_compiler reprise_text_session
                                      reprise_policies Boost::headers CLI11::CLI11 CURL::libcurl OpenSSL::Crypto
                                      ${REPRISE_LIBEDIT} ${REPRISE_LIBZMQ})
target_include_directories(reprise SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
set_source_files_properties(command_line.cpp PROPERTIES
                            COMPILE_DEFINITIONS REPRISE_VERSION="${PROJECT_VERSION}")
