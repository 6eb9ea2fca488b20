find_path(QKILN_XBYAK_INCLUDE_DIR xbyak/xbyak.h REQUIRED)
find_package(CpuFeatures REQUIRED)
find_package(Threads REQUIRED)
