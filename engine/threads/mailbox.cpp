#include "engine/threads/mailbox.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>

namespace qkiln::engine {
namespace {

// Waking a thread takes longer than a small layer, so the spin must bridge the gaps between a network's layers.
constexpr std::chrono::microseconds spin_time{1000};
// A longer wait may mean that the other thread needs this very processor.
constexpr std::chrono::microseconds yield_after{20};
constexpr int spins_per_clock_reading = 64;

template <class Condition>
void spin_briefly_while(const Condition& waiting) {
  if (!waiting()) return;
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    for (int spin = 0; spin < spins_per_clock_reading; ++spin) {
      if (!waiting()) return;
      __builtin_ia32_pause();
    }
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > spin_time) return;
    if (waited > yield_after) sched_yield();
  }
}

}  // namespace

void Mailbox::post(const Job& job) {
  job_ = job;
  announce(State::posted, State::asleep);
}

bool Mailbox::withdraw() { return state_.load() == State::posted && change(State::posted, State::idle); }

void Mailbox::await_finish() { wait_while(State::running, State::awaited); }

void Mailbox::close() { announce(State::closed, State::asleep); }

std::optional<Job> Mailbox::take() {
  while (!change(State::posted, State::running)) {
    if (state_.load() == State::closed) return std::nullopt;
    wait_while(State::idle, State::asleep);
  }
  return job_;
}

void Mailbox::finish() { announce(State::idle, State::awaited); }

bool Mailbox::change(State from, State to) { return state_.compare_exchange_strong(from, to); }

// These two use futexes, not std::atomic::wait, whose table of waiters is shared by the whole process and may be copied
// by fork in any state.
void Mailbox::announce(State state, State sleeping) {
  if (state_.exchange(state) == sleeping) syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
}

void Mailbox::wait_while(State awake, State sleeping) {
  spin_briefly_while([&] { return state_.load() == awake; });
  if (state_.load() != awake || !change(awake, sleeping)) return;
  while (state_.load() == sleeping) {
    syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, static_cast<std::uint32_t>(sleeping), nullptr);
  }
}

}  // namespace qkiln::engine
