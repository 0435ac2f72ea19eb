reprise_add_test(packer_test SOURCES packer_test.cpp LIBRARIES reprise_packer reprise_program)

if(REPRISE_COMPILER)
  reprise_add_test(executor_test SOURCES executor_test.cpp expert_cache_test.cpp
                                          pinned_slabs_test.cpp sparse_state_test.cpp
                                          ../cache/memory_store.cpp
                                          ../scheduler/caching_test.cpp
                                          ../scheduler/constraint_test.cpp
                                          ../scheduler/slow_disk_test.cpp
                                          ../scheduler/speculation_test.cpp
                   LIBRARIES reprise_device_cache reprise_scheduler reprise_test_back_end reprise_test_model)
  add_executable(drafter_driver ../../trained/drafter_driver.cpp)
  add_executable(logits_driver ../../reference/logits_driver.cpp)
  foreach(driver drafter_driver logits_driver)
    target_link_libraries(${driver} PRIVATE reprise_compiler reprise_executor)
    set_target_properties(${driver} PROPERTIES
                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  endforeach()
endif()
