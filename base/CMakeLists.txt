qkiln_add_layer(base SOURCES data_type.cpp pages.cpp text.cpp HOT lists.cpp)
