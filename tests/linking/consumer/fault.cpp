// Makes generated code fault, for a debugger to show how it got there.

#include <sys/mman.h>

#include <iostream>

#include "qkiln/add.h"

int main() {
  constexpr std::size_t bytes = 4096;
  const qkiln::Buffer forbidden(mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), bytes);
  const qkiln::Add add({.channels = bytes});
  std::cerr << add.kernel_name() << '\n';
  add.run({forbidden, forbidden, forbidden}, {});
}
