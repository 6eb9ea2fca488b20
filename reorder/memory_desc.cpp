#include "qkiln/memory_desc.h"

#include <algorithm>
#include <numeric>
#include <ostream>

#include "base/boundary.h"
#include "reorder/digits.h"
#include "reorder/layout_name.h"

namespace qkiln {
namespace {

constexpr const char* subject = "memory descriptor: ";
constexpr Checked checked("memory descriptor: the size that dims, strides and offset give");

void require_valid(const Dims& dims) {
  require(!dims.empty() && dims.size() <= MemoryDesc::max_rank,
          {subject, "dims has ", dims.size(), " axes, not 1 to 8"});
  require(std::ranges::min(dims) >= 0, {subject, "dims ", dims, " has a negative size"});
}

void require_rank(const char* name, const Dims& list, const Dims& dims) {
  require(list.size() == dims.size(), {subject, name, " has ", list.size(), " axes, but dims has ", dims.size()});
}

/// The product of the blocks on one axis.
Index block_of(const std::vector<MemoryDesc::Block>& blocks, int axis) {
  Index size = 1;
  for (const MemoryDesc::Block& block : blocks) size *= block.axis == axis ? block.size : 1;
  return size;
}

Index block_elements(const std::vector<MemoryDesc::Block>& blocks) {
  Index size = 1;
  for (const MemoryDesc::Block& block : blocks) size = checked.size({size, block.size});
  return size;
}

}  // namespace

MemoryDesc::MemoryDesc(const Dims& dims, DataType type)
    : MemoryDesc(dims, type, std::string_view("abcdefgh").substr(0, dims.size())) {}

MemoryDesc::MemoryDesc(const Dims& dims, DataType type, std::string_view layout) : type_(type) {
  at_boundary([&] {
    require_valid(dims);
    const reorder::Layout parsed = reorder::parse_layout(layout);
    require(parsed.order.size() == dims.size(),
            {subject, "layout \"", layout, "\" has ", parsed.order.size(), " axes, but dims has ", dims.size()});
    dims_ = dims;
    blocks_ = parsed.blocks;
    strides_.resize(dims.size());
    Index stride = block_elements(blocks_);
    for (std::size_t place = dims.size(); place-- > 0;) {
      const int axis = parsed.order[place];
      strides_[axis] = stride;
      stride = checked.size({stride, std::max<Index>(ceil_div(dims[axis], block_of(blocks_, axis)), 1)});
    }
    measure();
  });
}

MemoryDesc MemoryDesc::strided(const Dims& dims, DataType type, const Dims& strides, std::int64_t offset) {
  return at_boundary([&] {
    require_valid(dims);
    require_rank("strides", strides, dims);
    require(offset >= 0, {subject, "offset ", offset, " is negative"});
    MemoryDesc desc;
    desc.dims_ = dims;
    desc.type_ = type;
    desc.strides_ = strides;
    desc.offset_ = offset;
    desc.measure();
    return desc;
  });
}

void MemoryDesc::measure() {
  const int element_bytes = size_of(type_);
  padded_dims_ = dims_;
  Index elements = 1;
  Index first = checked.size({offset_});
  Index last = first + block_elements(blocks_) - 1;
  for (int axis = 0; axis < rank(); ++axis) {
    const Index block = block_of(blocks_, axis);
    const Index steps = ceil_div(dims_[axis], block);
    padded_dims_[axis] = checked.size({steps, block});
    elements = checked.size({elements, std::max<Index>(padded_dims_[axis], 1)});
    const Index reach = checked.size({std::max<Index>(steps - 1, 0), checked.size({strides_[axis]})});
    (reach < 0 ? first : last) += reach;
  }
  const bool empty = std::ranges::min(dims_) == 0;
  require(empty || first >= 0, {subject, "strides ", strides_, " and offset ", offset_, " reach ", -first,
                                " elements before the start of the buffer"});
  size_bytes_ = empty ? 0 : checked.size({last + 1, element_bytes});
}

std::int64_t MemoryDesc::offset_of(const Dims& index) const {
  return at_boundary([&] {
    require_rank("index", index, dims_);
    Index offset = offset_;
    for (int axis = 0; axis < rank(); ++axis) {
      require(index[axis] >= 0 && index[axis] < padded_dims_[axis],
              {subject, "index ", index, " lies outside ", padded_dims_});
      offset += reorder::offset_along(reorder::digits_of(*this, axis), index[axis]);
    }
    return offset;
  });
}

MemoryDesc MemoryDesc::view(const Dims& begin, const Dims& dims) const {
  return at_boundary([&] {
    require_rank("the view's begin", begin, dims_);
    require_rank("the view's dims", dims, dims_);
    for (int axis = 0; axis < rank(); ++axis) {
      require(begin[axis] >= 0 && dims[axis] >= 0 && dims[axis] <= dims_[axis] - begin[axis],
              {subject, "a view of dims ", dims, " that begins at ", begin, " does not fit in ", dims_});
      const Index block = block_of(blocks_, axis);
      require(
          begin[axis] % block == 0 && (dims[axis] % block == 0 || begin[axis] + dims[axis] == dims_[axis]),
          {subject, "a view of dims ", dims, " that begins at ", begin, " cuts a block of ", block, " on axis ", axis});
    }
    MemoryDesc part = *this;
    part.dims_ = dims;
    if (std::ranges::min(dims) > 0) part.offset_ = offset_of(begin);
    part.measure();
    return part;
  });
}

bool MemoryDesc::operator==(const MemoryDesc& other) const {
  if (type_ != other.type_ || dims_ != other.dims_ || padded_dims_ != other.padded_dims_) return false;
  if (size_bytes_ == 0) return true;
  return at_boundary([&] {
    for (int axis = 0; axis < rank(); ++axis) {
      if (reorder::digits_of(*this, axis) != reorder::digits_of(other, axis)) return false;
    }
    return offset_ == other.offset_;
  });
}

std::string to_string(const MemoryDesc& desc) {
  return at_boundary([&] {
    reorder::Layout layout{.order = std::vector<int>(desc.rank()), .blocks = desc.blocks()};
    std::iota(layout.order.begin(), layout.order.end(), 0);
    // Of two axes with one stride, the inner has a single step.
    const auto steps = [&](int axis) { return desc.padded_dims()[axis] / block_of(desc.blocks(), axis); };
    std::ranges::sort(layout.order, {},
                      [&](int axis) { return std::tuple(-desc.strides()[axis], -steps(axis), axis); });
    const std::string name = reorder::layout_name(layout);
    std::string text = join({desc.type(), " ", desc.dims(), " ", name});
    if (MemoryDesc(desc.dims(), DataType::u8, name).strides() != desc.strides()) {
      text += join({" strides ", desc.strides()});
    }
    if (desc.offset() != 0) text += join({" offset ", desc.offset()});
    return text;
  });
}

std::ostream& operator<<(std::ostream& stream, const MemoryDesc& desc) { return stream << to_string(desc); }

}  // namespace qkiln
