if(NOT TARGET qkiln_tool)
  return()
endif()

qkiln_add_test(tools_test SOURCES command_test.cpp files_test.cpp LIBRARIES qkiln_tool_problems)
target_compile_definitions(tools_test PRIVATE
  QKILN_TOOL="$<TARGET_FILE:qkiln_tool>" QKILN_DEMO="$<TARGET_FILE:qkiln_demo>"
  $<TARGET_PROPERTY:qkiln_allocations,COMPILE_DEFINITIONS>
  QKILN_LISTS="${PROJECT_SOURCE_DIR}/bench/lists")
add_dependencies(tools_test qkiln_tool qkiln_demo)
