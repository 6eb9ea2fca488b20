#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "qkiln/export.h"

namespace qkiln {

namespace detail {
struct Access;
}

/// The library's version, as "major.minor.patch". Null-terminated.
[[nodiscard]] QKILN_API std::string_view version();

/// The backends, which all give the same bits. New ones are added at the end, so the values say nothing about speed.
enum class Isa { portable, sse41, avx2, avx_vnni, avx512_vnni, avx512 };

/// Every backend that the library has, slowest first.
[[nodiscard]] QKILN_API std::span<const Isa> all_isas();
/// The enumerator's name, as a null-terminated string that lives for ever.
[[nodiscard]] QKILN_API std::string_view to_string(Isa isa);
/// Reads a name as `QKILN_ISA` does: in any letter case, with oneDNN's spellings, and `auto` for the highest.
[[nodiscard]] QKILN_API Isa parse_isa(std::string_view name);

/// An option that is not given comes from the environment variable named beside it.
struct EngineOptions {
  /// `QKILN_ISA`. The best backend that the processor runs is used, of those that are neither faster nor wider.
  std::optional<Isa> max_isa{};
  /// `QKILN_CACHE_BYTES`, else 16 MiB. 0 turns the kernel cache off.
  std::optional<std::size_t> cache_bytes{};
  /// Receives a line per plan, on the planning thread. Without it, `QKILN_VERBOSE` sends them to standard error.
  std::function<void(std::string_view line)> log{};
  /// `QKILN_DUMP_DIR`. An existing folder that receives each kernel's machine code; empty for none.
  std::optional<std::string> dump_dir{};
  /// `QKILN_PERF_MAP`. Whether to name kernels for `perf`, in /tmp/perf-PID.map.
  std::optional<bool> perf_map{};
};

struct CacheStats {
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
  std::uint64_t evictions = 0;
  std::size_t entries = 0;
  std::size_t bytes = 0;  ///< Mapped bytes that the cache holds now.
  std::size_t budget = 0;
};

/// A backend and its kernel cache. Copies share both, any thread may use it, and what it made may outlive it.
class QKILN_API Engine {
 public:
  explicit Engine(const EngineOptions& options = {});

  /// The engine that is used where none is given. Made from the environment on first use.
  [[nodiscard]] static const Engine& default_engine();

  [[nodiscard]] Isa isa() const;
  /// Why `isa()` was chosen, for a person to read.
  [[nodiscard]] const std::string& isa_reason() const;
  /// Every backend that this process can run, slowest first, whatever the limit. An engine that is limited to
  /// `portable` does not try whether executable memory is allowed, and lists all that the processor runs.
  [[nodiscard]] const std::vector<Isa>& available_isas() const;
  [[nodiscard]] const std::string& cpu_name() const;
  [[nodiscard]] CacheStats cache_stats() const;

 private:
  friend detail::Access;
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace qkiln
