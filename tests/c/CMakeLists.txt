qkiln_add_test(c_api_test SOURCES core_test.cpp operations_test.cpp LIBRARIES qkiln_allocations)
