qkiln_add_layer(isa SOURCES
  assembler.cpp
  base/data_type.cpp
  base/text.cpp
  code.cpp
  cpu.cpp
  emitter_arithmetic.cpp
  emitter_memory.cpp
  host_cpu.cpp
  lanes.cpp
  target.cpp
)
