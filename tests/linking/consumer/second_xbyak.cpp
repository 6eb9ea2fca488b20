// A program with an Xbyak and a cpu_features of its own, which must not get mixed up with qkiln's.

// These change the layout and the behaviour of Xbyak's classes, but not their names.
#define XBYAK_NO_EXCEPTION
#define XBYAK_DONT_USE_MMAP_ALLOCATOR
#include <xbyak/xbyak.h>

#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <qkiln/qkiln.hpp>
#include <vector>

// NOLINTNEXTLINE(misc-use-internal-linkage): it takes the name of cpu_features' entry point.
extern "C" void GetX86Info() { std::abort(); }

namespace {

int run_own_generated_code() {
  Xbyak::CodeGenerator code;
  Xbyak::Label end;
  code.mov(code.eax, 42);
  code.jmp(end);
  code.mov(code.eax, 0);
  code.L(end);
  code.ret();
  return code.getCode<int (*)()>()();
}

}  // namespace

int main() try {
  const std::vector<std::int8_t> weights(64, 2);
  const qkiln::Convolution convolution(
      {{.out_channels = 1, .in_channels = 64, .kernel = {1}}, weights},
      {.input = {1}, .dst_type = qkiln::DataType::s32, .rescale = qkiln::Rescale::none});
  const std::vector<std::uint8_t> src(64, 3);
  std::vector<std::int32_t> dst(1);
  std::vector<std::byte> scratch(convolution.scratch_bytes());
  convolution.run({.src = src, .dst = dst, .scratch = scratch}, {convolution, {}});

  const bool generated = !convolution.kernel_name().starts_with("portable");
  std::cout << convolution.kernel_name() << " gave " << dst[0] << '\n';
  return generated && dst[0] == 384 && run_own_generated_code() == 42 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
