# scripts/check-packaging holds the checks that need an installation or a second build.
add_executable(second_xbyak consumer/second_xbyak.cpp)
target_include_directories(second_xbyak PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(second_xbyak SYSTEM PRIVATE ${QKILN_XBYAK_INCLUDE_DIR})
target_link_libraries(second_xbyak PRIVATE $<LINK_ONLY:qkiln_internal>)
add_test(NAME second_xbyak COMMAND second_xbyak)

add_library(plug_in MODULE consumer/plug_in.c)
target_link_libraries(plug_in PRIVATE qkiln::qkiln)
set_target_properties(plug_in PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
