target_sources(qkiln_engine PRIVATE
  add.cpp boundary.cpp convolution.cpp core.cpp dynamic_quantizer.cpp elementwise.cpp matmul.cpp normalization.cpp
  output_stage.cpp pooling.cpp reorder.cpp resize.cpp)
