file(STRINGS ${onnxruntime_headers}/onnxruntime_c_api.h onnxruntime_api REGEX "^#define ORT_API_VERSION ")
string(REGEX MATCH "[0-9]+" onnxruntime_api "${onnxruntime_api}")
if(onnxruntime_api LESS 24)
  message(FATAL_ERROR "${onnxruntime_headers} is of ONNX Runtime 1.${onnxruntime_api}; the plug-in needs 1.24 or later.")
endif()

add_library(qkiln_onnxruntime MODULE
  graph/combine.cpp
  graph/concatenations.cpp
  graph/fold.cpp
  graph/program.cpp
  graph/signs.cpp
  graph/tables.cpp
  graph/weight_store.cpp
  match/chains.cpp
  match/conversions.cpp
  match/convolutions.cpp
  match/dynamic.cpp
  match/elementary.cpp
  match/elementwise.cpp
  match/functions.cpp
  match/layers.cpp
  match/match.cpp
  match/normalizations.cpp
  match/pad.cpp
  match/partitions.cpp
  match/pattern.cpp
  match/reductions.cpp
  match/rescaling.cpp
  match/resize.cpp
  match/selections.cpp
  match/sizes.cpp
  match/windows.cpp
  plan/axis_groups.cpp
  plan/broadcasting.cpp
  plan/conversion.cpp
  plan/layer_values.cpp
  plan/lower_combine.cpp
  plan/lower_conversion.cpp
  plan/lower_convolution.cpp
  plan/lower_elementwise.cpp
  plan/lower_movement.cpp
  plan/lower_normalization.cpp
  plan/lower_pad.cpp
  plan/lower_pooling.cpp
  plan/lower_product.cpp
  plan/lower_reduction.cpp
  plan/lower_resize.cpp
  plan/lower_sizes.cpp
  plan/partition.cpp
  plan/plan.cpp
  plan/plan_room.cpp
  plan/planner.cpp
  plan/profile.cpp
  plan/reorder_store.cpp
  plan/shapes.cpp
  plan/view.cpp
  provider/factory.cpp
  provider/fused_node.cpp
  provider/graph_reader.cpp
  provider/options.cpp
  provider/provider.cpp)
target_include_directories(qkiln_onnxruntime PRIVATE .)
target_include_directories(qkiln_onnxruntime SYSTEM PRIVATE ${onnxruntime_headers})
target_link_libraries(qkiln_onnxruntime PRIVATE qkiln::qkiln)
target_link_options(qkiln_onnxruntime PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(qkiln_onnxruntime PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  INSTALL_RPATH $ORIGIN)
install(TARGETS qkiln_onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT onnxruntime)

# The C++ example is the one program that links ONNX Runtime.
find_library(onnxruntime_library onnxruntime NO_CACHE HINTS ${QKILN_ONNXRUNTIME_ROOT} ENV CONDA_PREFIX PATH_SUFFIXES lib)
if(onnxruntime_library)
  add_executable(qkiln_onnxruntime_example EXCLUDE_FROM_ALL examples/run_model.cpp)
  target_include_directories(qkiln_onnxruntime_example SYSTEM PRIVATE ${onnxruntime_headers})
  target_link_libraries(qkiln_onnxruntime_example PRIVATE ${onnxruntime_library})
  # ONNX Runtime may need a newer C++ library than the compiler's, which it finds beside itself when it runs.
  target_link_options(qkiln_onnxruntime_example PRIVATE LINKER:--allow-shlib-undefined)
endif()
