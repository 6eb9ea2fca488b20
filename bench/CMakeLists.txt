if(NOT TARGET qkiln_tool_problems)
  message(FATAL_ERROR "QKILN_BENCHMARKS needs QKILN_TOOLS, whose code reads the lists")
endif()

find_package(benchmark REQUIRED)
add_executable(qkiln_benchmarks benchmarks.cpp core_limit.cpp packing.cpp)
target_link_libraries(qkiln_benchmarks PRIVATE qkiln_tool_problems benchmark::benchmark)
target_compile_definitions(qkiln_benchmarks PRIVATE QKILN_LISTS="${CMAKE_CURRENT_SOURCE_DIR}/lists")
set_target_properties(qkiln_benchmarks PROPERTIES
  OUTPUT_NAME qkiln-benchmarks RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# The limit belongs to the core, not to the build type.
set_source_files_properties(core_limit.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")

if(QKILN_TESTS)
  add_test(NAME benchmarks_run
    COMMAND qkiln_benchmarks --benchmark_min_time=0.001 "--benchmark_filter=odd|cache_hit")
endif()

add_subdirectory(peers)
