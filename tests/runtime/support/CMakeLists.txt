reprise_add_test(support_test SOURCES support_test.cpp LIBRARIES reprise_io)
