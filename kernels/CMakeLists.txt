qkiln_add_layer(kernels USES isa SOURCES
  output/curves.cpp
)
