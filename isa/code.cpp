#include "isa/code.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/arithmetic.h"

namespace qkiln::isa {
namespace {

[[noreturn]] void fail_to_map(const char* call, int error) {
  fail(error == ENOMEM ? Status::out_of_memory : Status::system_error,
       {"executable memory is denied (", call, ": ", std::generic_category().message(error), ")"});
}

}  // namespace

Code::Code(const Assembly& assembly)
    : entries_(assembly.entries),
      instruction_bytes_(assembly.instruction_bytes),
      mapped_bytes_(round_up(assembly.bytes.size(), sysconf(_SC_PAGESIZE))) {
  // Populating at once is cheaper than a fault for each page.
  void* pages = mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (pages == MAP_FAILED) fail_to_map("mmap", errno);
  pages_ = static_cast<std::uint8_t*>(pages);
  std::ranges::copy(assembly.bytes, pages_);
  if (mprotect(pages_, mapped_bytes_, PROT_READ | PROT_EXEC) != 0) {
    const int error = errno;
    munmap(pages_, mapped_bytes_);
    fail_to_map("mprotect", error);
  }
}

Code::~Code() { munmap(pages_, mapped_bytes_); }

// NOLINTNEXTLINE(readability-non-const-parameter): a pointer to const does not convert to a function.
[[gnu::noinline]] void Code::enter(std::uint8_t* function, const void* arguments) {
  reinterpret_cast<void (*)(const void*)>(function)(arguments);
  asm volatile("");  // A tail call would leave no frame.
}

std::string executable_memory_denial() {
  constexpr std::uint8_t return_instruction = 0xC3;
  try {
    const Code trial({.bytes = {return_instruction}});
    return {};
  } catch (const Error& error) {
    if (error.status() != Status::system_error) throw;
    return error.what();
  }
}

}  // namespace qkiln::isa
