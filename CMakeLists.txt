cmake_minimum_required(VERSION 3.25)
project(qkiln VERSION 1.0.0 DESCRIPTION "Exact int8 convolution and reorders on generated x86-64 code" LANGUAGES C CXX)

option(QKILN_TOOLS "Build the qkiln command" ${PROJECT_IS_TOP_LEVEL})
option(QKILN_TESTS "Build the tests" OFF)
option(QKILN_BENCHMARKS "Build the benchmarks" OFF)
option(QKILN_ONNXRUNTIME "Build the ONNX Runtime plug-in" OFF)
option(QKILN_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/library.cmake)

if(QKILN_TESTS)
  enable_testing()
endif()
