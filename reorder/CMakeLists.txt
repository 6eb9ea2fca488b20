qkiln_add_layer(reorder USES isa SOURCES
  digits.cpp
  layout_name.cpp
  memory_desc.cpp
  overlap.cpp
)
