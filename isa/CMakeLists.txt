qkiln_add_layer(isa USES base SOURCES
  backends.cpp
  byte_table.cpp
  cpu.cpp
  emitter_floats.cpp
  frame.cpp
  invariants.cpp
HOT
  assembler.cpp
  code.cpp
  emitter_arithmetic.cpp
  emitter_masks.cpp
  emitter_memory.cpp
  lanes.cpp
)
