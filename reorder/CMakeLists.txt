qkiln_add_layer(reorder USES isa SOURCES
  boxes.cpp
  converter.cpp
  digits.cpp
  dynamic/generator.cpp
  generator.cpp
  joins.cpp
  layout_name.cpp
  loops.cpp
  memory_desc.cpp
  overlap.cpp
  plan.cpp
  tile_access.cpp
HOT
  compensation.cpp
  driver.cpp
  values.cpp
)
