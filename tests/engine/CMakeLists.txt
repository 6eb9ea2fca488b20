file(GLOB sources CONFIGURE_DEPENDS *.cpp)
qkiln_add_test(engine_test SOURCES ${sources} LIBRARIES qkiln_allocations)
# For QKILN_SANITIZED_HEAP.
target_compile_definitions(engine_test PRIVATE $<TARGET_PROPERTY:qkiln_allocations,COMPILE_DEFINITIONS>)
# GCC would inline the replaced operator delete, and then take its `free` for a mismatch.
set_source_files_properties(heap.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
