file(GLOB sources CONFIGURE_DEPENDS *.cpp)
qkiln_add_test(kernels_test SOURCES ${sources} LIBRARIES qkiln_guarded_heap)

find_path(QKILN_GEMMLOWP_INCLUDE_DIR gemmlowp/fixedpoint/fixedpoint.h REQUIRED)
target_include_directories(kernels_test SYSTEM PRIVATE ${QKILN_GEMMLOWP_INCLUDE_DIR})
