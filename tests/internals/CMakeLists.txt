find_package(zydis 4 REQUIRED)

qkiln_add_test(internals_test
  SOURCES audit.cpp code_test.cpp lookahead_test.cpp pages_test.cpp planner_test.cpp plans.cpp regions_test.cpp
    reorder_planner_test.cpp safe_steps_test.cpp selection_test.cpp sharing_test.cpp
  LIBRARIES Zydis::Zydis)
