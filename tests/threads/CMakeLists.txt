add_library(qkiln_allocations OBJECT allocations.cpp)
target_include_directories(qkiln_allocations PUBLIC ${PROJECT_SOURCE_DIR}/tests)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=[a-z,]*(address|thread)")
  target_compile_definitions(qkiln_allocations PRIVATE QKILN_SANITIZED_HEAP)
endif()

qkiln_add_test(threads_test SOURCES cpu_budget_test.cpp thread_pool_test.cpp tiles_test.cpp LIBRARIES qkiln_allocations)

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(TBB REQUIRED)
find_library(QKILN_PTHREADPOOL_LIBRARY pthreadpool REQUIRED)
qkiln_add_test(adapters_test SOURCES adapters_test.cpp
  LIBRARIES OpenMP::OpenMP_CXX TBB::tbb ${QKILN_PTHREADPOOL_LIBRARY})

# These libraries are not built for ThreadSanitizer, which therefore cannot see how they synchronize.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  set_tests_properties(adapters_test PROPERTIES DISABLED ON)
  set_target_properties(adapters_test PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
