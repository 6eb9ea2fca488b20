#pragma once

namespace qkiln::engine {

/// While any thread holds one, `fork` waits. A child has only the thread that forked, so it would wait for ever for a
/// lock, a kernel or a static variable that another was busy with. Guards may nest.
class ForkGuard {
 public:
  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();
};

/// How many forks lie between the process that made the first guard and this one. Cheaper to read than the process's
/// id.
[[nodiscard]] unsigned fork_depth();

}  // namespace qkiln::engine
