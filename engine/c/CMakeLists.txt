target_sources(qkiln_engine PRIVATE add.cpp boundary.cpp convolution.cpp core.cpp pooling.cpp reorder.cpp)
