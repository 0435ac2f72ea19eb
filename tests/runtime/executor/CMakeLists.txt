reprise_add_test(packer_test SOURCES packer_test.cpp LIBRARIES reprise_packer)

if(REPRISE_COMPILER)
  reprise_add_test(executor_test SOURCES executor_test.cpp ../cache/cached_engine_test.cpp
                   LIBRARIES reprise_engine reprise_test_back_end reprise_test_model)
endif()
