# A project that embeds qkiln's sources, from a git URL or from a folder. scripts/check-packaging builds it.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C CXX)

if(QKILN_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(qkiln GIT_REPOSITORY ${QKILN_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(qkiln)
else()
  # The same binary folder as FetchContent's, so that trying both ways compiles the library once.
  add_subdirectory(${QKILN_FOLDER} _deps/qkiln-build)
endif()

add_executable(second_xbyak second_xbyak.cpp)
target_link_libraries(second_xbyak PRIVATE qkiln::qkiln)

add_library(plug_in MODULE plug_in.c)
target_link_libraries(plug_in PRIVATE qkiln::qkiln)
target_link_options(plug_in PRIVATE LINKER:--no-undefined)
