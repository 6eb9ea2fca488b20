#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/arithmetic.h"

namespace qkiln::isa {

/// A 64-bit general register.
struct Scalar {
  int number = 0;
  bool operator==(const Scalar&) const = default;
};

/// A vector register of the target's full width.
struct Vector {
  int number = 0;
  bool operator==(const Vector&) const = default;
};

/// A truth value for each 32-bit lane: a mask register where the target has them, and otherwise a vector.
struct Mask {
  int number = 0;
};

/// `base + index + offset`. Without a base, the offset counts from the first of the kernel's constants.
struct Address {
  std::optional<Scalar> base{};
  std::optional<Scalar> index{};
  Index offset = 0;
  int scale = 1;  ///< Of the index.

  [[nodiscard]] Address operator+(Index bytes) const { return {base, index, offset + bytes, scale}; }
  bool operator==(const Address&) const = default;
};

/// The largest part of a positive multiple that an address can scale its index by.
constexpr int largest_scale_in(Index times) {
  return static_cast<int>(std::bit_floor<unsigned>(std::min<Index>(times, 8)));
}

[[nodiscard]] inline Address at(Scalar base, Index offset = 0) { return {.base = base, .offset = offset}; }

/// The free registers of one kind. Nothing is ever spilled: a generator that asks for too many has a fault.
class RegisterPool {
 public:
  explicit RegisterPool(std::uint32_t free) : free_(free) {}

  [[nodiscard]] int take() {
    ensure(free_ != 0, "a free register");
    const int number = std::countr_zero(free_);
    free_ &= free_ - 1;
    used_ |= 1U << number;
    return number;
  }
  void give_back(int number) { free_ |= 1U << number; }
  [[nodiscard]] int free_count() const { return std::popcount(free_); }
  /// Whether the register has ever been taken.
  [[nodiscard]] bool was_used(int number) const { return (used_ >> number & 1U) != 0; }

 private:
  std::uint32_t free_;
  std::uint32_t used_ = 0;
};

/// A register that returns to its pool at the end of the scope. Only one that has a name converts to the bare register,
/// since a temporary's would be free again at once.
template <class Register>
class Scoped {
 public:
  explicit Scoped(RegisterPool& pool) : register_{pool.take()}, pool_(&pool) {}
  Scoped(Scoped&& other) noexcept : register_(other.register_), pool_(std::exchange(other.pool_, nullptr)) {}
  Scoped& operator=(Scoped&&) = delete;
  ~Scoped() {
    if (pool_ != nullptr) pool_->give_back(register_.number);
  }

  operator Register() const& { return register_; }
  operator Register() const&& = delete;

 private:
  Register register_;
  RegisterPool* pool_;
};

using VectorSpan = std::span<const Vector>;

/// Several vector registers that return to their pool together.
class Vectors {
 public:
  Vectors(RegisterPool& pool, int count) : pool_(&pool), vectors_(count) {
    for (Vector& vector : vectors_) vector.number = pool.take();
  }
  Vectors(Vectors&&) noexcept = default;
  Vectors& operator=(Vectors&&) = delete;
  ~Vectors() {
    for (const Vector vector : vectors_) pool_->give_back(vector.number);
  }

  [[nodiscard]] int size() const { return static_cast<int>(vectors_.size()); }
  [[nodiscard]] Vector operator[](int index) const& { return vectors_.at(index); }
  Vector operator[](int index) const&& = delete;
  [[nodiscard]] const Vector* begin() const { return vectors_.data(); }
  [[nodiscard]] const Vector* end() const { return begin() + size(); }

 private:
  RegisterPool* pool_;
  std::vector<Vector> vectors_;
};

}  // namespace qkiln::isa
