# scripts/check-packaging holds the checks that need an installation or a second build.
add_executable(second_xbyak consumer/second_xbyak.cpp)
target_include_directories(second_xbyak PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(second_xbyak SYSTEM PRIVATE ${QKILN_XBYAK_INCLUDE_DIR})
target_link_libraries(second_xbyak PRIVATE $<LINK_ONLY:qkiln_internal>)
add_test(NAME second_xbyak COMMAND second_xbyak)

add_library(plug_in MODULE consumer/plug_in.c)
target_link_libraries(plug_in PRIVATE qkiln::qkiln)
set_target_properties(plug_in PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)

# The command again, on the processor that the tests see. Its own copy of the API takes precedence over the library's.
if(TARGET qkiln_tool_cli AND TARGET qkiln_stand_in_cpu)
  add_executable(qkiln_stand_in $<TARGET_OBJECTS:qkiln_engine> $<TARGET_OBJECTS:qkiln_reorder>)
  target_link_libraries(qkiln_stand_in PRIVATE qkiln_tool_cli qkiln_stand_in_cpu qkiln_internal)
  set_target_properties(qkiln_stand_in PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
