# The linker takes host_cpu() from this object, and so never needs the library's own.
add_library(qkiln_stand_in_cpu OBJECT stand_in_cpu.cpp)
target_link_libraries(qkiln_stand_in_cpu PRIVATE qkiln_internal)
