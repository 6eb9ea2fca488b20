if(NOT TARGET qkiln_tool)
  return()
endif()

add_test(NAME conformance COMMAND qkiln_tool check ${CMAKE_CURRENT_SOURCE_DIR} --all-isas)
add_test(NAME conformance_threads COMMAND qkiln_tool check ${CMAKE_CURRENT_SOURCE_DIR} --all-isas --threads 3)
add_test(NAME conformance_sweep COMMAND qkiln_tool check --all-isas --count 200)
