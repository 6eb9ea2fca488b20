#include <span>

#include "files/input.h"
#include "fuzz.h"

int main(int argc, char** argv) {
  require(argc > 1, "there are files to replay");
  for (const char* path : std::span(argv + 1, argc - 1)) {
    const std::string bytes = qkiln::tools::read_file(path, qkiln::tools::mebibyte);
    LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  }
}
