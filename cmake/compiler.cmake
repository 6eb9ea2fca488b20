set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

# Results are defined one rounding at a time, so the compiler must not fuse or reorder floating-point operations.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -fno-fast-math -ffp-contract=off)
if(QKILN_WERROR)
  add_compile_options(-Werror)
endif()
