qkiln_add_layer(kernels USES isa SOURCES
  dense/driver.cpp
  dense/multiply.cpp
  dense/plan.cpp
  dense/safe_steps.cpp
  dense/staging.cpp
  dense/weights.cpp
  depthwise/driver.cpp
  depthwise/multiply.cpp
  depthwise/plan.cpp
  depthwise/staging.cpp
  depthwise/weights.cpp
  output/curves.cpp
  output/stage.cpp
  output/values.cpp
  output/wide_multiplier.cpp
  weight_matrix.cpp
)
