#include "isa/backends.h"

#include <algorithm>
#include <array>
#include <utility>

namespace qkiln {
namespace isa {
namespace {

constexpr Features sse_features = feature::ssse3 | feature::sse41;
constexpr Features avx2_features = sse_features | feature::ymm_state | feature::avx2 | feature::fma | feature::f16c;
constexpr Features avx512_features = avx2_features | feature::zmm_state | feature::avx512;

// The cycles of sse41 and avx2 were fitted on a Zen 3, and those of avx512_vnni on an Ice Lake. The others follow from
// the number of ports that multiply. What backends set for single families was fitted on a Zen 5.
constexpr auto all_backends = std::to_array<Backend>({
    {.isa = Isa::portable, .target = {.name = "portable"}},
    {.isa = Isa::sse41,
     .needs = sse_features,
     .target = {.name = "sse41",
                .vector_bytes = 16,
                .registers = 16,
                .dot = Dot::paired,
                .encoding = Encoding::legacy,
                .tuning = {.cycles = {.word_step = 0.65,
                                      .byte_step = 1.05,
                                      .signed_byte_step = 1.6,
                                      .doubled_byte_step = 0.95}}}},
    {.isa = Isa::avx2,
     .needs = avx2_features,
     .target = {.name = "avx2",
                .vector_bytes = 32,
                .registers = 16,
                .dot = Dot::paired,
                .encoding = Encoding::vex,
                .tuning = {.cycles = {.word_step = 0.65,
                                      .byte_step = 1.1,
                                      .signed_byte_step = 1.6,
                                      .doubled_byte_step = 0.97},
                           .depthwise = {.most_taps_for_fourth_vector = INT32_MAX,
                                         .parking_cycles = 0.05,
                                         .crowded_channel_cycles = 0.2}}}},
    {.isa = Isa::avx512,
     .needs = avx512_features,
     .target = {.name = "avx512",
                .vector_bytes = 64,
                .registers = 32,
                .dot = Dot::paired,
                .encoding = Encoding::evex,
                .tuning = {.cycles = {.word_step = 1,
                                      .byte_step = 1.5,
                                      .signed_byte_step = 2.4,
                                      .doubled_byte_step = 1.25,
                                      .move = 2,
                                      .shuffle = 0.5,
                                      .output = 3},
                           .depthwise = {.most_taps_for_fourth_vector = 5,
                                         .most_rolled_steps = 200,
                                         .parking_cycles = 1.2,
                                         .batch_columns = 4,
                                         .weight_load_cycles = 0.1,
                                         .piece_cycles = 0,
                                         .single_row_saving = 1}}}},
    {.isa = Isa::avx_vnni,
     .needs = avx2_features | feature::avx_vnni,
     .target = {.name = "avx_vnni",
                .vector_bytes = 32,
                .registers = 16,
                .dot = Dot::fused,
                .encoding = Encoding::vex,
                .tuning = {.cycles = {.word_step = 0.5, .byte_step = 0.5},
                           .direct = {.staging_cycles = 2.5},
                           .depthwise = {.most_taps_for_fourth_vector = 7,
                                         .most_rolled_steps = 160,
                                         .parking_cycles = 0.1,
                                         .weight_load_cycles = 0.15,
                                         .least_inside_for_bytes = 0.3,
                                         .crowded_channel_cycles = 0.2,
                                         .near_bytes = 8 << 20},
                           .winograd = {.products_per_added_byte = 7.5}}}},
    {.isa = Isa::avx512_vnni,
     .needs = avx512_features | feature::avx512_vnni,
     .target = {.name = "avx512_vnni",
                .vector_bytes = 64,
                .registers = 32,
                .dot = Dot::fused,
                .encoding = Encoding::evex,
                .tuning = {.cycles = {.word_step = 0.55, .byte_step = 0.55, .move = 2, .shuffle = 0.5, .output = 3},
                           .cropped = {.gather_moves = 1.5, .accumulate_moves = 0.8},
                           .direct = {.load_cycles = 0.65},
                           .depthwise = {.most_taps_for_fourth_vector = 5,
                                         .most_rolled_steps = 200,
                                         .parking_cycles = 1.2,
                                         .batch_columns = 4,
                                         .weight_load_cycles = 0.3,
                                         .crowded_channel_cycles = 0.2,
                                         .piece_cycles = 0,
                                         .entry_moves = 0.5,
                                         .single_row_saving = 1,
                                         .near_bytes = 8 << 20},
                           .winograd = {.least_group_steps = 16, .products_per_added_byte = 7.5}}},
     .may_use = feature::avx512_vbmi},
});

/// The most basic first, since that is the one to report.
constexpr auto lacks = std::to_array<std::pair<Features, std::string_view>>({
    {sse_features, "the processor lacks SSSE3 or SSE4.1"},
    {feature::ymm_state, "AVX is absent, or the operating system has not enabled it"},
    {feature::avx2 | feature::fma | feature::f16c, "the processor lacks AVX2, FMA or F16C"},
    {feature::avx_vnni, "the processor lacks AVX-VNNI"},
    {feature::zmm_state, "AVX-512 is absent, or the operating system has not enabled it"},
    {feature::avx512, "the processor lacks AVX-512 F, BW, VL or DQ"},
    {feature::avx512_vnni, "the processor lacks AVX-512 VNNI"},
});

/// Each of oneDNN's levels maps to the best backend that needs nothing beyond it.
constexpr auto aliases = std::to_array<std::pair<std::string_view, Isa>>({
    {"auto", all_backends.back().isa},
    {"all", all_backends.back().isa},
    {"default", all_backends.back().isa},
    {"sse4.1", Isa::sse41},
    {"avx", Isa::sse41},
    {"avx512_core", Isa::avx512},
    {"avx2_vnni", Isa::avx_vnni},
    {"avx2_vnni_2", Isa::avx_vnni},
    {"avx512_core_vnni", Isa::avx512_vnni},
    {"avx512_core_bf16", Isa::avx512_vnni},
    {"avx512_core_fp16", Isa::avx512_vnni},
    {"avx512_core_amx", Isa::avx512_vnni},
    {"avx512_core_amx_fp16", Isa::avx512_vnni},
    {"avx10_1_512", Isa::avx512_vnni},
    {"avx10_1_512_amx", Isa::avx512_vnni},
    {"avx10_1_512_amx_fp16", Isa::avx512_vnni},
    {"avx10_2", Isa::avx512_vnni},
    {"avx10_2_512", Isa::avx512_vnni},
    {"avx10_2_512_amx_2", Isa::avx512_vnni},
});

bool equal_in_any_case(std::string_view given, std::string_view lower) {
  return std::ranges::equal(given, lower,
                            [](char a, char b) { return (a >= 'A' && a <= 'Z' ? a - 'A' + 'a' : a) == b; });
}

std::string all_names() {
  std::string names;
  for (const Backend& backend : all_backends) names = join({names, names.empty() ? "" : ", ", backend.target.name});
  return names;
}

}  // namespace

std::span<const Backend> backends() { return all_backends; }

const Backend& backend_for(Isa isa) {
  const auto* const found = std::ranges::find(all_backends, isa, &Backend::isa);
  if (found == all_backends.end()) {
    fail(Status::invalid_argument, {"isa ", static_cast<int>(isa), " is not one of ", all_names()});
  }
  return *found;
}

std::ptrdiff_t Backend::rank() const { return &backend_for(isa) - all_backends.data(); }

std::string_view Backend::missing_on(const Cpu& cpu) const {
  for (const auto& [features, message] : lacks) {
    if (!cpu.has(needs & features)) return message;
  }
  return {};
}

Target Backend::target_on(const Cpu& cpu) const {
  ensure(generates_code(), "a backend other than portable");
  Target result = target;
  result.permutes_bytes = (may_use & cpu.features & feature::avx512_vbmi) != 0;
  // Hypervisors report all sorts of sizes, and old processors a shared L2 of megabytes.
  constexpr Index kib = 1024;
  result.l1_bytes = cpu.l1_bytes > 0 ? std::clamp(cpu.l1_bytes, 16 * kib, 64 * kib) : 32 * kib;
  result.l2_bytes = cpu.l2_bytes > 0 ? std::clamp(cpu.l2_bytes, 256 * kib, 2048 * kib) : 256 * kib;
  return result;
}

}  // namespace isa

std::string_view to_string(Isa isa) { return isa::backend_for(isa).target.name; }

Isa parse_isa(std::string_view name) {
  for (const isa::Backend& backend : isa::all_backends) {
    if (isa::equal_in_any_case(name, backend.target.name)) return backend.isa;
  }
  for (const auto& [alias, isa] : isa::aliases) {
    if (isa::equal_in_any_case(name, alias)) return isa;
  }
  fail(Status::invalid_argument, {"isa \"", name, "\" is not one of auto, ", isa::all_names()});
}

std::span<const Isa> all_isas() {
  static constexpr auto isas = [] {
    std::array<Isa, isa::all_backends.size()> ranked{};
    std::ranges::transform(isa::all_backends, ranked.begin(), &isa::Backend::isa);
    return ranked;
  }();
  return isas;
}

}  // namespace qkiln
