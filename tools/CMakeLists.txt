# Everything here uses the library's public API only. The benchmarks and the tests link these libraries too.
add_library(qkiln_tool_files STATIC
  files/csv.cpp files/input.cpp files/npy.cpp files/shape_list.cpp files/tensor.cpp)
target_include_directories(qkiln_tool_files PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(qkiln_tool_files PUBLIC qkiln::qkiln)

add_library(qkiln_tool_problems STATIC
  problems/compare.cpp problems/job.cpp problems/matrix_jobs.cpp problems/mobilenet_v2.cpp
  problems/operation_workload.cpp problems/problem.cpp problems/random.cpp problems/timing.cpp problems/workload.cpp)
target_link_libraries(qkiln_tool_problems PUBLIC qkiln_tool_files)

find_package(nlohmann_json 3.11 REQUIRED)
add_library(qkiln_tool_check STATIC
  check/case.cpp check/case_file.cpp check/case_reader.cpp check/json_value.cpp check/read_layers.cpp
  check/read_operations.cpp check/sweep.cpp)
target_link_libraries(qkiln_tool_check PUBLIC qkiln_tool_problems PRIVATE nlohmann_json::nlohmann_json)

find_package(CLI11 2.1 REQUIRED)
add_executable(qkiln_tool cli/bench.cpp cli/check.cpp cli/info.cpp cli/main.cpp cli/progress.cpp)
target_link_libraries(qkiln_tool PRIVATE qkiln_tool_check CLI11::CLI11)

# CLI11 and nlohmann/json take far longer to optimize fully than they ever run.
set_source_files_properties(cli/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_compile_options(qkiln_tool_check PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(qkiln_tool PROPERTIES OUTPUT_NAME qkiln RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(BUILD_SHARED_LIBS)
  set_target_properties(qkiln_tool PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
endif()
install(TARGETS qkiln_tool)

add_executable(qkiln_demo demo/demo.cpp)
target_link_libraries(qkiln_demo PRIVATE qkiln_tool_problems)
set_target_properties(qkiln_demo PROPERTIES OUTPUT_NAME qkiln-demo RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
