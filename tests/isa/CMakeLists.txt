qkiln_add_test(emitter_test SOURCES arithmetic_test.cpp assembler_test.cpp models.cpp movement_test.cpp trial.cpp)
# So that a test sees every protection that is asked for.
target_link_options(emitter_test PRIVATE LINKER:--wrap=mmap,--wrap=mprotect)
