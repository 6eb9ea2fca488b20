# What needs no peer is always compiled, so that a change elsewhere cannot break it unnoticed.
find_package(CLI11 2.1 REQUIRED)
add_library(qkiln_peers_driver OBJECT main.cpp race.cpp)
target_include_directories(qkiln_peers_driver PUBLIC . ..)
target_link_libraries(qkiln_peers_driver PUBLIC qkiln_tool_problems PRIVATE CLI11::CLI11)
# CLI11 takes far longer to optimize fully than it ever runs.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

set(QKILN_PEERS_DIR "" CACHE PATH "Where scripts/compare-peers installed the peers; empty to build without them")
if(NOT QKILN_PEERS_DIR)
  return()
endif()

set(onednn ${QKILN_PEERS_DIR}/onednn)
set(pytorch ${QKILN_PEERS_DIR}/pytorch)
file(GLOB pytorch_headers ${pytorch}/lib/python3.*/site-packages/torch/include)
if(NOT EXISTS ${onednn}/lib/libdnnl.so OR NOT pytorch_headers)
  message(FATAL_ERROR "${QKILN_PEERS_DIR} lacks the peers; scripts/compare-peers installs them")
endif()

add_executable(qkiln_peers adapters/cpuinfo.cpp adapters/fbgemm.cpp adapters/onednn.cpp adapters/xnnpack.cpp)
target_include_directories(qkiln_peers SYSTEM PRIVATE ${onednn}/include ${pytorch_headers})
# oneDNN's OpenMP runtime comes before PyTorch's, which has the same symbols.
target_link_libraries(qkiln_peers PRIVATE qkiln_peers_driver
  ${onednn}/lib/libdnnl.so ${onednn}/lib/libgomp.so.1 ${pytorch}/lib/libtorch_cpu.so ${pytorch}/lib/libc10.so)
# The peers need a newer C++ runtime than the system's, and find their own when they are loaded.
target_link_options(qkiln_peers PRIVATE LINKER:--allow-shlib-undefined)
# Otherwise the program would get a copy of PyTorch's `cpuinfo_isa`, not the variable itself.
set_source_files_properties(adapters/cpuinfo.cpp PROPERTIES COMPILE_OPTIONS -fPIC)
set_target_properties(qkiln_peers PROPERTIES OUTPUT_NAME qkiln-peers RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
