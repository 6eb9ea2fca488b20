# The linker takes host_cpu() from this object, and so never needs the library's own.
add_library(qkiln_stand_in_cpu OBJECT stand_in_cpu.cpp)
target_link_libraries(qkiln_stand_in_cpu PRIVATE qkiln_internal)

qkiln_add_test(emitter_test SOURCES arithmetic_test.cpp assembler_test.cpp models.cpp movement_test.cpp trial.cpp)
# So that a test sees every protection that is asked for.
target_link_options(emitter_test PRIVATE LINKER:--wrap=mmap,--wrap=mprotect)
