file(GLOB sources CONFIGURE_DEPENDS *.cpp)
qkiln_add_test(engine_test SOURCES ${sources} LIBRARIES qkiln_allocations)
# For QKILN_SANITIZED_HEAP.
target_compile_definitions(engine_test PRIVATE $<TARGET_PROPERTY:qkiln_allocations,COMPILE_DEFINITIONS>)
