find_package(rapidcheck REQUIRED)

add_library(qkiln_test_support STATIC
  backends.cpp checks.cpp convolution_case.cpp crash_note.cpp elements.cpp guarded_buffer.cpp main.cpp property.cpp
  reorder_case.cpp stage_values.cpp targets.cpp)
target_include_directories(qkiln_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(qkiln_test_support PUBLIC qkiln_internal GTest::gtest PRIVATE rapidcheck)
target_compile_options(qkiln_test_support PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
# An object of its own, so that a program can have another `main`.
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Sanitizers keep operator new to themselves.
add_library(qkiln_guarded_heap INTERFACE)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  target_sources(qkiln_guarded_heap INTERFACE guarded_heap.cpp)
endif()

# ctest hides the output of a test that passes, so each backend gets an entry that is listed if it is skipped.
add_executable(backend_is_tested backend_is_tested.cpp)
target_link_libraries(backend_is_tested PRIVATE qkiln_test_support)
foreach(backend IN ITEMS sse41 avx2 avx512 avx_vnni avx512_vnni)
  add_test(NAME native_backend_${backend} COMMAND backend_is_tested ${backend})
  set_tests_properties(native_backend_${backend} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
