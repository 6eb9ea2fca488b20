#include "engine/c/boundary.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <exception>
#include <limits>
#include <new>
#include <string>
#include <string_view>
#include <utility>

#include "base/text.h"

namespace qkiln::c {
namespace {

static_assert(static_cast<int>(Status::invalid_argument) == QKILN_INVALID_ARGUMENT);
static_assert(static_cast<int>(Status::internal) == QKILN_INTERNAL);

// Anything larger is a struct_size that was never set.
constexpr std::size_t max_struct_size = 4096;

// An array, so that running out of memory can be reported and no destructor keeps an unloaded library mapped.
thread_local std::array<char, 1024> last_message{};

qkiln_status record(qkiln_status status, std::string_view message) {
  last_message[message.copy(last_message.data(), last_message.size() - 1)] = '\0';
  return status;
}

}  // namespace

qkiln_status record_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return record(static_cast<qkiln_status>(error.status()), error.what());
  } catch (const std::bad_alloc&) {
    return record(QKILN_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return record(QKILN_INTERNAL, error.what());
  } catch (...) {
    return record(QKILN_INTERNAL, "a callback threw an exception");
  }
}

const char* last_error() noexcept { return last_message.data(); }

void refuse_null(const char* name) { throw Error(Status::invalid_argument, std::string(name) + " is NULL"); }

void check_range(std::int64_t value, std::int64_t least, std::int64_t most, const char* name) {
  if (value >= least && value <= most) return;
  throw Error(Status::invalid_argument, std::string(name) + " is " + std::to_string(value) + "; it must be from " +
                                            std::to_string(least) + " to " + std::to_string(most));
}

void write_growable(void* theirs, std::size_t their_size, const void* ours, std::size_t our_size) {
  if (theirs == nullptr) refuse_null("the struct to initialize");
  check_range(static_cast<std::int64_t>(their_size), sizeof(their_size), max_struct_size, "struct_size");
  std::memset(theirs, 0, their_size);
  std::memcpy(theirs, ours, std::min(their_size, our_size));
  std::memcpy(theirs, &their_size, sizeof(their_size));
}

void read_growable(const void* theirs, std::size_t their_size, void* ours, std::size_t our_size, std::size_t least_size,
                   const char* name) {
  if (their_size < least_size || their_size > max_struct_size) {
    throw Error(Status::invalid_argument, std::string(name) + ".struct_size is " + std::to_string(their_size) +
                                              "; call the struct's _init function first, with its size");
  }
  const std::size_t known = std::min(their_size, our_size);
  const auto unknown = std::span(static_cast<const unsigned char*>(theirs), their_size).subspan(known);
  if (std::ranges::any_of(unknown, [](unsigned char byte) { return byte != 0; })) {
    throw Error(Status::unsupported,
                std::string(name) + " sets a field of a later release than this one, " + std::string(version()));
  }
  std::memcpy(ours, theirs, known);
}

std::vector<std::int32_t> to_zero_points(const qkiln_int32s& list, std::int64_t channels) {
  require(list.count <= 1 || std::cmp_equal(list.count, channels),
          {"desc.zero_points has ", list.count, " values, but needs 1 or ", channels});
  const auto values = to_span(list, "desc.zero_points");
  return {values.begin(), values.end()};
}

int to_spatial_rank(int rank) {
  check_range(rank, 1, QKILN_MAX_SPATIAL_RANK, "spatial_rank");
  return rank;
}

Dims to_dims(const std::int64_t* values, int rank, const char* name) {
  if (values == nullptr) refuse_null(name);
  return {values, values + rank};
}

Dims to_optional_dims(const std::int64_t* values, int rank) {
  return values != nullptr ? Dims(values, values + rank) : Dims();
}

Dims to_dims_unless_all(std::int64_t fallback, const std::int64_t* values, int rank) {
  return std::count(values, values + rank, fallback) == rank ? Dims() : Dims(values, values + rank);
}

Padding to_padding(const qkiln_padding& padding, int rank) {
  return {.begin = to_dims_unless_all(0, padding.begin, rank), .end = to_dims_unless_all(0, padding.end, rank)};
}

AddBuffers to_buffers(const qkiln_add_buffers* buffers) {
  const auto& [a, a_bytes, b, b_bytes, dst, dst_bytes] = required(buffers, "buffers");
  return {.a = {a, a_bytes}, .b = {b, b_bytes}, .dst = {dst, dst_bytes}};
}

AddValues to_values(const qkiln_add_values* given) {
  const auto values = read(given, "values");
  return {.a = to_affine(values.a),
          .b = to_affine(values.b),
          .dst = to_affine(values.dst),
          .fused_constant = to_bool(values.fused_constant, "values.fused_constant")};
}

PoolingBuffers to_buffers(const qkiln_pooling_buffers* buffers) {
  const auto& [src, src_bytes, dst, dst_bytes] = required(buffers, "buffers");
  return {.src = {src, src_bytes}, .dst = {dst, dst_bytes}};
}

PoolingValues to_values(const qkiln_pooling_values* given) {
  if (given == nullptr) return {};
  const auto values = read(given, "values");
  return {.src = to_affine(values.src), .dst = to_affine(values.dst)};
}

CallbackExecutor::CallbackExecutor(const qkiln_executor* callbacks) : callbacks_(callbacks) {
  if (callbacks == nullptr) return;
  if (callbacks->parallel_for == nullptr) refuse_null("executor.parallel_for");
  check_range(callbacks->concurrency, 1, std::numeric_limits<int>::max(), "executor.concurrency");
}

void CallbackExecutor::parallel_for(int count, Task task) {
  const qkiln_task call = [](void* erased, int index) { (*static_cast<const Task*>(erased))(index); };
  callbacks_->parallel_for(callbacks_->context, count, call, &task);
}

}  // namespace qkiln::c
