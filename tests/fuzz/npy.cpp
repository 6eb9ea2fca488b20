#include "files/npy.h"

#include "fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace qkiln::tools;
  try {
    const Tensor tensor = parse_npy({reinterpret_cast<const char*>(data), size});
    require(tensor.count() == checked_count(tensor.type, tensor.shape), "the data fills the shape");
    require(tensor.bytes.size() < size, "the data comes from the file");
  } catch (const InputError& error) {
    const std::string_view message = error.what();
    require(message.starts_with("byte ") || message.starts_with("header: "), "an error names its place");
  }
  return 0;
}
