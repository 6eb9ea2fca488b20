#include "core_limit.h"

#include <immintrin.h>

#include <array>

#include "problems/timing.h"

namespace qkiln::bench {
namespace {

// In each step, one empty asm statement claims to change the operand and another to use the sum, so that the compiler
// can neither hoist the product nor drop it.

struct Sse {
  static constexpr int multiply_adds = 8;
  __m128i sum;

  void step(__m128i& operand) {
    asm volatile("" : "+x"(operand));
    sum = _mm_add_epi32(sum, _mm_madd_epi16(operand, operand));
    asm volatile("" : "+x"(sum));
  }
};

struct Avx2 {
  static constexpr int multiply_adds = 16;
  __m256i sum;

  [[gnu::target("avx2")]] void step(__m256i& operand) {
    asm volatile("" : "+x"(operand));
    sum = _mm256_add_epi32(sum, _mm256_madd_epi16(operand, operand));
    asm volatile("" : "+x"(sum));
  }
};

struct Avx512 {
  static constexpr int multiply_adds = 32;
  __m512i sum;

  [[gnu::target("avx512f,avx512bw")]] void step(__m512i& operand) {
    asm volatile("" : "+v"(operand));
    sum = _mm512_add_epi32(sum, _mm512_madd_epi16(operand, operand));
    asm volatile("" : "+v"(sum));
  }
};

struct AvxVnni {
  static constexpr int multiply_adds = 32;
  __m256i sum;

  [[gnu::target("avx2,avxvnni")]] void step(__m256i& operand) {
    asm volatile("" : "+x"(operand));
    sum = _mm256_dpbusd_avx_epi32(sum, operand, operand);
    asm volatile("" : "+x"(sum));
  }
};

struct Avx512Vnni {
  static constexpr int multiply_adds = 64;
  __m512i sum;

  [[gnu::target("avx512f,avx512vnni")]] void step(__m512i& operand) {
    asm volatile("" : "+v"(operand));
    sum = _mm512_dpbusd_epi32(sum, operand, operand);
    asm volatile("" : "+v"(sum));
  }
};

constexpr int chains = 12;  // Enough independent sums to hide the latency, and few enough for 16 registers.
constexpr int rounds = 20000;

/// Returns the multiply-adds that it did.
template <class Chain>
[[gnu::always_inline]] inline double spin() {
  std::array<Chain, chains> sums{};
  decltype(Chain::sum) operand{};
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll chains
    for (Chain& chain : sums) chain.step(operand);
  }
  return double{Chain::multiply_adds} * chains * rounds;
}

[[gnu::flatten]] double spin_sse() { return spin<Sse>(); }
[[gnu::flatten, gnu::target("avx2")]] double spin_avx2() { return spin<Avx2>(); }
[[gnu::flatten, gnu::target("avx512f,avx512bw")]] double spin_avx512() { return spin<Avx512>(); }
[[gnu::flatten, gnu::target("avx2,avxvnni")]] double spin_avx_vnni() { return spin<AvxVnni>(); }
[[gnu::flatten, gnu::target("avx512f,avx512vnni")]] double spin_avx512_vnni() { return spin<Avx512Vnni>(); }

}  // namespace

double measure_core_limit(Isa isa) {
  double (*loop)() = spin_sse;
  if (isa == Isa::avx2) loop = spin_avx2;
  if (isa == Isa::avx512) loop = spin_avx512;
  if (isa == Isa::avx_vnni) loop = spin_avx_vnni;
  if (isa == Isa::avx512_vnni) loop = spin_avx512_vnni;
  double multiply_adds = 0;
  const tools::Timing timing = tools::time_calls([&] { multiply_adds = loop(); }, std::chrono::milliseconds(200));
  return multiply_adds / std::chrono::duration<double>(timing.best).count();
}

}  // namespace qkiln::bench
