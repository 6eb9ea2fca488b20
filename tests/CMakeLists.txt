find_package(GTest REQUIRED)

# qkiln_add_test(NAME SOURCES FILE... [LIBRARIES TARGET...]) makes one Google Test program and one ctest entry.
function(qkiln_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${test_SOURCES})
  target_link_libraries(${name} PRIVATE ${test_LIBRARIES} qkiln_test_support qkiln_internal)
  # Google Test's macros take far longer to optimize fully than to run.
  target_compile_options(${name} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

file(GLOB folders RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS */CMakeLists.txt)
list(TRANSFORM folders REPLACE "/CMakeLists.txt$" "")
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()
