#include <algorithm>
#include <array>
#include <set>

#include "fuzz.h"
#include "qkiln/error.h"
#include "qkiln/memory_desc.h"

namespace {

using qkiln::Dims;
using qkiln::MemoryDesc;

/// A named layout is dense: its padded elements fill the buffer, each place once.
void require_dense(const MemoryDesc& desc) {
  const auto places = static_cast<std::int64_t>(desc.size_bytes()) / size_of(desc.type());
  if (places == 0 || places > 512) return;
  std::set<std::int64_t> offsets;
  Dims index(desc.rank());
  for (std::int64_t number = 0; number < places; ++number) {
    std::int64_t rest = number;
    for (int axis = 0; axis < desc.rank(); rest /= desc.padded_dims()[axis++]) {
      index[axis] = rest % desc.padded_dims()[axis];
    }
    offsets.insert(desc.offset_of(index));
  }
  require(std::ssize(offsets) == places && *offsets.begin() == 0 && *offsets.rbegin() == places - 1,
          "the elements fill the buffer");
}

}  // namespace

/// The input is one byte for each dim, a space, and the layout's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  constexpr std::array<std::int64_t, 8> sizes{0, 1, 2, 3, 5, 17, std::int64_t{1} << 31, INT64_MAX};
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::size_t space = input.find(' ');
  if (space == std::string_view::npos) return 0;
  Dims dims;
  for (const unsigned char choice : input.substr(0, space)) dims.push_back(sizes[choice % sizes.size()]);

  try {
    const MemoryDesc desc(dims, qkiln::DataType::s16, input.substr(space + 1));
    require(desc.dims() == dims && !to_string(desc).empty(), "the dims are kept");
    require(std::ranges::equal(desc.padded_dims(), dims, std::greater_equal{}), "padding only adds");
    require_dense(desc);
  } catch (const qkiln::Error& error) {
    require(error.status() == qkiln::Status::invalid_argument || error.status() == qkiln::Status::unsupported,
            "a bad name is refused as such");
  }
  return 0;
}
