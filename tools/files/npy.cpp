#include "files/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

namespace qkiln::tools {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t max_npy_header_bytes = 65535;

struct NpyHeader {
  DataType type = DataType::u8;
  bool is_float16 = false;
  bool big_endian = false;
  bool fortran_order = false;
  Dims shape{};
};

/// Reads the Python literal that describes the array: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  HeaderParser(std::string_view text, std::size_t end_offset) : rest_(text), end_offset_(end_offset) {}

  NpyHeader parse() {
    NpyHeader header;
    std::vector<std::string_view> missing{"descr", "fortran_order", "shape"};
    expect("{");
    items_until("}", [&] {
      const std::string_view key = string();
      if (std::erase(missing, key) == 0) fail("the header's key " + in_quotes(key) + " is unknown or repeated");
      expect(":");
      if (key == "descr") {
        read_type(header);
      } else if (key == "shape") {
        expect("(");
        items_until(")", [&] { header.shape.push_back(size()); });
      } else {
        header.fortran_order = accept("True");
        if (!header.fortran_order) expect("False");
      }
    });
    if (!missing.empty()) fail("the header lacks " + in_quotes(missing.front()));
    return header;
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const {
    throw InputError("byte " + std::to_string(end_offset_ - rest_.size()) + ": " + cause);
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail("expected " + in_quotes(token) + " in the header");
  }

  template <class ReadItem>
  void items_until(std::string_view close, const ReadItem& read_item) {
    while (!accept(close)) {
      read_item();
      if (!accept(",")) {
        expect(close);
        return;
      }
    }
  }

  std::string_view string() {
    const bool double_quoted = accept("\"");
    if (!double_quoted && !accept("'")) fail("expected a string in the header");
    const std::size_t end = rest_.find(double_quoted ? '"' : '\'');
    if (end == std::string_view::npos) fail("a string in the header does not end");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::int64_t size() {
    skip_spaces();
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
    if (error != std::errc{}) fail("expected a 64-bit size in the header");
    rest_ = {end, rest_.end()};
    accept("L");  // Python 2 wrote long integers so.
    return value;
  }

  void read_type(NpyHeader& header) {
    constexpr std::array<std::pair<std::string_view, DataType>, 7> types{{{"u1", DataType::u8},
                                                                          {"f2", DataType::f16},
                                                                          {"i1", DataType::s8},
                                                                          {"u2", DataType::f16},
                                                                          {"i2", DataType::s16},
                                                                          {"i4", DataType::s32},
                                                                          {"f4", DataType::f32}}};
    const std::string_view descr = string();
    const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
    for (const auto& [name, type] : types) {
      if (name != code) continue;
      header.type = type;
      header.is_float16 = code == "f2";
      header.big_endian = descr.starts_with('>');
      return;
    }
    fail("the type " + in_quotes(descr) +
         " is not uint8, int8, int16, int32, float16 or float32; convert it with astype, "
         "or save the bits of bfloat16 with view(numpy.uint16)");
  }

  std::string_view rest_;
  std::size_t end_offset_;
};

/// Takes the magic string, the version and the header off the front of `bytes`.
NpyHeader take_header(std::string_view& bytes) {
  const std::size_t file_size = bytes.size();
  const auto take = [&](std::size_t count) {
    if (count > bytes.size()) throw InputError("byte " + std::to_string(file_size) + ": the file ends in its header");
    return std::exchange(bytes, bytes.substr(count)).substr(0, count);
  };
  if (!magic.starts_with(bytes.substr(0, magic.size()))) {
    throw InputError("byte 0: not a .npy file, which starts with \\x93NUMPY; write it with numpy.save");
  }
  take(magic.size());
  const int version = static_cast<unsigned char>(take(2).front());
  if (version < 1 || version > 3) throw InputError("byte 6: version " + std::to_string(version) + " is not 1, 2 or 3");

  std::uint32_t length = 0;
  const std::string_view length_field = take(version == 1 ? 2 : 4);
  std::memcpy(&length, length_field.data(), length_field.size());
  if (length > max_npy_header_bytes) {
    throw InputError("byte 8: a header of " + std::to_string(length) + " bytes; the limit is " +
                     std::to_string(max_npy_header_bytes));
  }
  const std::string_view text = take(length);
  return HeaderParser(text, file_size - bytes.size()).parse();
}

/// Where the element with this row-major number lies in Fortran order.
std::int64_t column_major_index(std::int64_t index, const Dims& shape) {
  std::int64_t result = 0;
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    result = result * shape[axis] + index % shape[axis];
  }
  return result;
}

}  // namespace

Tensor parse_npy(std::string_view bytes) {
  const std::size_t file_size = bytes.size();
  const NpyHeader header = take_header(bytes);
  const std::int64_t count = at_place("header", [&] { return checked_count(header.type, header.shape); });
  const int size = size_of(header.type);
  if (count * size != std::ssize(bytes)) {
    throw InputError("byte " + std::to_string(file_size - bytes.size()) + ": the shape " + join_dims(header.shape) +
                     " needs " + std::to_string(count * size) + " bytes of data, but " + std::to_string(bytes.size()) +
                     " follow");
  }

  Tensor tensor{.type = header.type,
                .shape = header.shape,
                .bytes = Bytes(bytes.begin(), bytes.end()),
                .is_float16 = header.is_float16};
  if (!header.fortran_order && !header.big_endian) return tensor;
  for (std::int64_t index = 0; index < count; ++index) {
    std::uint8_t* element = &tensor.bytes[index * size];
    if (header.fortran_order) std::memcpy(element, &bytes[column_major_index(index, header.shape) * size], size);
    if (header.big_endian) std::reverse(element, element + size);
  }
  return tensor;
}

Tensor read_npy(const std::string& path) {
  return at_place(path, [&] { return parse_npy(read_file(path, max_tensor_bytes)); });
}

}  // namespace qkiln::tools
