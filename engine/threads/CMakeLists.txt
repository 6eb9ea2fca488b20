target_sources(qkiln_engine PRIVATE cpu_budget.cpp mailbox.cpp thread_pool.cpp)
