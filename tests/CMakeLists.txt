find_package(GTest REQUIRED)
include(GoogleTest)

# Tests spend their time in the libraries, so their own code is built for compile speed.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)

add_library(reprise_test_support STATIC support/scratch_folder.cpp)
target_link_libraries(reprise_test_support PUBLIC reprise_io GTest::gtest)
add_library(reprise_test_back_end STATIC support/back_end.cpp)
target_link_libraries(reprise_test_back_end PUBLIC reprise_kernels GTest::gtest)
if(REPRISE_COMPILER)
  add_library(reprise_test_model STATIC support/edited_program.cpp support/small_model.cpp)
  target_link_libraries(reprise_test_model PUBLIC reprise_compiler reprise_test_support)
endif()

# reprise_add_test(NAME SOURCES ... LIBRARIES ...) builds one GoogleTest binary.
function(reprise_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} reprise_test_support GTest::gtest_main)
  set_target_properties(${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
endfunction()

add_subdirectory(fuzz)
add_subdirectory(kernels)
add_subdirectory(runtime/cache)
add_subdirectory(runtime/scheduler)
add_subdirectory(runtime/support)
add_subdirectory(runtime/plan)
add_subdirectory(runtime/program)
add_subdirectory(runtime/executor)
add_subdirectory(runtime/weights)
add_subdirectory(models/answer)
add_subdirectory(models/hub)
add_subdirectory(models/images)
add_subdirectory(models/template)
add_subdirectory(models/tokenizer)

if(REPRISE_COMPILER)
  add_subdirectory(runtime/operations)
  add_subdirectory(runtime/session)
  add_subdirectory(tools/simulate)
  find_program(REPRISE_LIT NAMES lit-22 lit-21 lit NAMES_PER_DIR REQUIRED)
  find_path(REPRISE_FILECHECK_DIR FileCheck REQUIRED NO_DEFAULT_PATH
            PATHS ${LLVM_TOOLS_BINARY_DIR} ${LLVM_INSTALL_PREFIX}/libexec/llvm)
  add_test(NAME lit
           COMMAND ${REPRISE_LIT} -v ${CMAKE_CURRENT_SOURCE_DIR}/ir ${CMAKE_CURRENT_SOURCE_DIR}/compiler
                   --param build=${PROJECT_BINARY_DIR} --param llvm=${REPRISE_FILECHECK_DIR})
endif()

foreach(preload full_disk old_driver other_libm other_rounding)
  add_library(${preload} MODULE tools/${preload}.cpp)
  set_target_properties(${preload} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endforeach()
target_link_options(old_driver PRIVATE LINKER:-soname,libcuda.so.1)
