# With -fsanitize=fuzzer-no-link in CMAKE_CXX_FLAGS these are libFuzzer programs (see docs/formats.md).
# Otherwise they only replay their seeds, so that they keep building and what they once found stays mended.
if(NOT TARGET qkiln_tool_files)
  return()
endif()

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_library(qkiln_fuzz_driver INTERFACE)
  target_link_options(qkiln_fuzz_driver INTERFACE -fsanitize=fuzzer)
else()
  add_library(qkiln_fuzz_driver OBJECT replay.cpp)
  target_link_libraries(qkiln_fuzz_driver PRIVATE qkiln_tool_files)
endif()

foreach(parser IN ITEMS layout list npy)
  add_executable(fuzz_${parser} ${parser}.cpp)
  target_link_libraries(fuzz_${parser} PRIVATE qkiln_fuzz_driver qkiln_tool_files)
  file(GLOB seeds CONFIGURE_DEPENDS seeds/${parser}/*)
  add_test(NAME fuzz_${parser}_seeds COMMAND fuzz_${parser} ${seeds})
endforeach()
