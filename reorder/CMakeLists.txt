qkiln_add_layer(reorder USES isa SOURCES
  compensation.cpp
  converter.cpp
  digits.cpp
  driver.cpp
  generator.cpp
  layout_name.cpp
  loops.cpp
  memory_desc.cpp
  overlap.cpp
  plan.cpp
  tile_access.cpp
  values.cpp
)
