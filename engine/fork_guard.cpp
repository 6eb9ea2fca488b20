#include "engine/fork_guard.h"

#include <pthread.h>

#include <atomic>

#include "base/text.h"

namespace qkiln::engine {
namespace {

// Preferring the writer keeps threads that plan without a pause from holding up a fork for ever.
constexpr pthread_rwlock_t open_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t gate = open_gate;
pthread_once_t registration = PTHREAD_ONCE_INIT;
std::atomic<unsigned> depth = 0;
thread_local int nested_guards = 0;

// Unlike a static variable's initialization, glibc's pthread_once starts again in a child.
void register_handlers() {
  const auto in_child = [] {
    gate = open_gate;  // Its owner has another thread id here, and so cannot unlock it.
    ++depth;
  };
  if (pthread_atfork([] { pthread_rwlock_wrlock(&gate); }, [] { pthread_rwlock_unlock(&gate); }, in_child) != 0) {
    fail_for_lack_of_memory();
  }
}

}  // namespace

ForkGuard::ForkGuard() {
  pthread_once(&registration, register_handlers);
  if (nested_guards++ == 0) pthread_rwlock_rdlock(&gate);
}

ForkGuard::~ForkGuard() {
  if (--nested_guards == 0) pthread_rwlock_unlock(&gate);
}

unsigned fork_depth() { return depth.load(std::memory_order_relaxed); }

}  // namespace qkiln::engine
