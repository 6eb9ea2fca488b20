file(GLOB sources CONFIGURE_DEPENDS *.cpp)
qkiln_add_test(c_api_test SOURCES ${sources} LIBRARIES qkiln_allocations)
