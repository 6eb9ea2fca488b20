qkiln_add_layer(isa SOURCES
  base/data_type.cpp
  base/text.cpp
  code.cpp
  cpu.cpp
  host_cpu.cpp
  target.cpp
)
