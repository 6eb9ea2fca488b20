qkiln_add_layer(engine USES isa kernels reorder SOURCES
  add.cpp
  convolution.cpp
  engine.cpp
  frameworks.cpp
  padding.cpp
  pooling.cpp
  portable/add.cpp
  portable/convolution.cpp
  portable/elements.cpp
  portable/output_stage.cpp
  portable/pooling.cpp
  portable/reorder.cpp
  reorder.cpp
  selection.cpp
  settings.cpp
  validation/common.cpp
  validation/convolution.cpp
  validation/reorder.cpp
)
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/c/CMakeLists.txt)
  add_subdirectory(c)
endif()
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/threads/CMakeLists.txt)
  add_subdirectory(threads)
endif()
