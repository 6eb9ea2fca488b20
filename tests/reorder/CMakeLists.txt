file(GLOB sources CONFIGURE_DEPENDS *.cpp)
qkiln_add_test(reorder_test SOURCES ${sources} LIBRARIES qkiln_guarded_heap)
