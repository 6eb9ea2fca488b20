# This folder also builds alone, against an installed qkiln: cmake -S examples -B build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(qkiln_examples LANGUAGES C CXX)

if(NOT TARGET qkiln::qkiln)
  find_package(qkiln 1.1 REQUIRED)
endif()
find_package(Threads REQUIRED)
enable_testing()

# Each example checks its own result.
function(add_example name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE qkiln::qkiln Threads::Threads)
  add_test(NAME example_${name} COMMAND ${name})
endfunction()

add_example(first_convolution first_convolution.cpp)
add_example(dynamic_layer dynamic_layer.cpp)
add_example(separable_block separable_block.cpp)
add_example(separable_block_c separable_block.c)
