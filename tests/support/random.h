#pragma once

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <span>

namespace qkiln::testing {

/// A source of choices: pseudo-random ones, or those of a property test, which shrinks each towards its lowest.
class Chooser {
 public:
  virtual ~Chooser() = default;

  /// Includes both bounds.
  virtual std::int64_t between(std::int64_t lowest, std::int64_t highest) = 0;

  bool one_in(int count) { return between(1, count) == count; }

  template <class Options>
  auto one_of(const Options& options) {
    return *(std::begin(options) + between(0, std::ssize(options) - 1));
  }
  template <class T>
  T one_of(std::initializer_list<T> options) {
    return one_of<std::initializer_list<T>>(options);
  }
};

/// SplitMix64. Unlike the standard distributions, it draws the same values with every compiler, so a seed travels.
class Random final : public Chooser {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t bits() {
    std::uint64_t mixed = state_ += 0x9E3779B97F4A7C15;
    mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB;
    return mixed ^ (mixed >> 31);
  }

  std::int64_t between(std::int64_t lowest, std::int64_t highest) override {
    return lowest + static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(highest - lowest + 1));
  }

  std::int32_t int32(std::int64_t lowest, std::int64_t highest) {
    return static_cast<std::int32_t>(between(lowest, highest));
  }

  float real(double lowest, double highest) {
    return static_cast<float>(lowest + ((highest - lowest) * static_cast<double>(bits() >> 11) * 0x1p-53));
  }

  /// Close to normal, with mean 0: the sum of four uniform values.
  float bell(double deviation) {
    const double reach = deviation * 0.866;
    float sum = 0;
    for (int i = 0; i < 4; ++i) sum += real(-reach, reach);
    return sum;
  }

  void fill(std::span<std::uint8_t> bytes) {
    for (; bytes.size() >= sizeof(std::uint64_t); bytes = bytes.subspan(sizeof(std::uint64_t))) {
      const std::uint64_t word = bits();
      std::memcpy(bytes.data(), &word, sizeof word);
    }
    for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(bits());
  }

 private:
  std::uint64_t state_;
};

}  // namespace qkiln::testing
