target_sources(qkiln_engine PRIVATE
  add.cpp boundary.cpp convolution.cpp core.cpp elementwise.cpp normalization.cpp pooling.cpp reorder.cpp resize.cpp)
