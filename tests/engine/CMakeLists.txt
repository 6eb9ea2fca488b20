file(GLOB sources CONFIGURE_DEPENDS *.cpp)
qkiln_add_test(engine_test SOURCES ${sources})
