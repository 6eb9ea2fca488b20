qkiln_add_layer(base SOURCES data_type.cpp text.cpp)
