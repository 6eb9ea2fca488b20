qkiln_add_layer(isa USES base SOURCES
  assembler.cpp
  backends.cpp
  byte_table.cpp
  code.cpp
  cpu.cpp
  emitter_arithmetic.cpp
  emitter_floats.cpp
  emitter_masks.cpp
  emitter_memory.cpp
  frame.cpp
  lanes.cpp
)
