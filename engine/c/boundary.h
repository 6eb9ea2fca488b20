#pragma once

// What every C function does at the boundary: check pointers and enumerators, read structs of any release's size, and
// turn exceptions into a status. Nothing here allocates unless it fails, or returns a handle or `Dims`.

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "qkiln/add.h"
#include "qkiln/dynamic_quantizer.h"
#include "qkiln/engine.h"
#include "qkiln/executor.h"
#include "qkiln/padding.h"
#include "qkiln/pooling.h"
#include "qkiln/qkiln.h"
#include "qkiln/types.h"

struct qkiln_engine {
  qkiln::Engine object;
};

namespace qkiln::c {

/// For use in a catch block. Keeps the message for `last_error`.
qkiln_status record_current_exception() noexcept;
[[nodiscard]] const char* last_error() noexcept;

template <class Body>
qkiln_status status_of(const Body& body) noexcept {
  try {
    body();
    return QKILN_OK;
  } catch (...) {
    return record_current_exception();
  }
}

/// What `body` returns, or 0 or null if it throws.
template <class Body>
auto value_of(const Body& body) noexcept {
  decltype(body()) value{};
  status_of([&] { value = body(); });
  return value;
}

[[noreturn]] void refuse_null(const char* name);
void check_range(std::int64_t value, std::int64_t least, std::int64_t most, const char* name);

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse_null(name);
  return *pointer;
}

/// Stores what `body` returns.
template <class T, class Body>
qkiln_status produce(T* result, const char* name, const Body& body) noexcept {
  return status_of([&] {
    T& place = required(result, name);
    place = body();
  });
}

/// Stores a new handle to what `body` returns.
template <class Handle, class Body>
qkiln_status create(Handle** handle, const char* name, const Body& body) noexcept {
  return status_of([&] {
    Handle*& place = required(handle, name);
    place = new Handle{body()};  // NOLINT(bugprone-unhandled-exception-at-new): status_of handles it.
  });
}

/// A struct's size in the release that introduced it. One that grows must say here what it was.
template <class Struct>
inline constexpr std::size_t first_size = sizeof(Struct);
template <>
inline constexpr std::size_t first_size<qkiln_weights_desc> = offsetof(qkiln_weights_desc, batch_hint);
template <>
inline constexpr std::size_t first_size<qkiln_convolution_desc> = offsetof(qkiln_convolution_desc, output_padding);

/// Both take the struct's size in the caller's release, and then in this one.
void write_growable(void* theirs, std::size_t their_size, const void* ours, std::size_t our_size);
void read_growable(const void* theirs, std::size_t their_size, void* ours, std::size_t our_size, std::size_t least_size,
                   const char* name);

/// A struct grows only at its end, by fields whose 0 means the behaviour of earlier releases.
template <class Struct>
void initialize(Struct* theirs, std::size_t their_size, const Struct& defaults) noexcept {
  static_assert(offsetof(Struct, struct_size) == 0);
  status_of([&] { write_growable(theirs, their_size, &defaults, sizeof(Struct)); });
}

template <class Struct>
Struct read(const Struct* theirs, const char* name) {
  Struct ours{};
  read_growable(theirs, required(theirs, name).struct_size, &ours, sizeof(Struct), first_size<Struct>, name);
  return ours;
}

/// C's enumerators have the values of their C++ twins, which count from 0 to `Last`.
template <auto Last, int LastInC>
auto to_enum(std::int64_t value, const char* name) {
  static_assert(static_cast<int>(Last) == LastInC);
  check_range(value, 0, LastInC, name);
  return static_cast<decltype(Last)>(value);
}

inline DataType to_type(qkiln_data_type type, const char* name) { return to_enum<DataType::u8, QKILN_U8>(type, name); }
inline bool to_bool(std::int64_t flag, const char* name) { return to_enum<true, 1>(flag, name); }
inline Granularity to_granularity(qkiln_granularity granularity) {
  return to_enum<Granularity::per_row, QKILN_GRANULARITY_PER_ROW>(granularity, "desc.granularity");
}
inline Affine to_affine(qkiln_affine affine) { return {.scale = affine.scale, .zero_point = affine.zero_point}; }
inline Part to_part(qkiln_part part) { return {.index = part.index, .count = part.count}; }
inline const Engine& to_engine(const qkiln_engine* engine) {
  return engine != nullptr ? engine->object : Engine::default_engine();
}

template <class T>
std::span<const T> to_span(const T* data, std::size_t count, const char* name) {
  if (data == nullptr && count > 0) refuse_null(name);
  return {data, count};
}

template <class List>
auto to_span(const List& list, const char* name) {
  return to_span(list.data, list.count, name);
}

/// Views an array of C structs as their C++ twins, since a run or an update must not allocate a copy.
template <class Twin, class Struct>
std::span<Twin> to_twins(Struct* data, std::size_t count, const char* name) {
  static_assert(sizeof(Twin) == sizeof(Struct) && std::is_standard_layout_v<Twin>);
  if (data == nullptr && count > 0) refuse_null(name);
  return {reinterpret_cast<Twin*>(data), count};
}

/// Checks the count before it reads any: a wrong one would lead far beyond the caller's list.
[[nodiscard]] std::vector<std::int32_t> to_zero_points(const qkiln_int32s& list, std::int64_t channels);
[[nodiscard]] int to_spatial_rank(int rank);
[[nodiscard]] Dims to_dims(const std::int64_t* values, int rank, const char* name);
/// Empty for null.
[[nodiscard]] Dims to_optional_dims(const std::int64_t* values, int rank);
/// Empty, which is C++'s default, if every value is C's default.
[[nodiscard]] Dims to_dims_unless_all(std::int64_t fallback, const std::int64_t* values, int rank);
[[nodiscard]] Padding to_padding(const qkiln_padding& padding, int rank);

/// Several operations take these.
[[nodiscard]] AddBuffers to_buffers(const qkiln_add_buffers* buffers);
[[nodiscard]] AddValues to_values(const qkiln_add_values* given);
[[nodiscard]] PoolingBuffers to_buffers(const qkiln_pooling_buffers* buffers);
[[nodiscard]] PoolingValues to_values(const qkiln_pooling_values* given);

/// A C executor, or the lack of one, as C++ takes it.
class CallbackExecutor final : public Executor {
 public:
  explicit CallbackExecutor(const qkiln_executor* callbacks);

  [[nodiscard]] Executor* get() { return callbacks_ != nullptr ? this : nullptr; }
  [[nodiscard]] int concurrency() const override { return callbacks_->concurrency; }
  void parallel_for(int count, Task task) override;

 private:
  const qkiln_executor* callbacks_;
};

}  // namespace qkiln::c
