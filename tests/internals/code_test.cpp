// What generated code may contain. Generating runs nothing, so every target is checked on every processor.

#include <gtest/gtest.h>

#include <algorithm>

#include "audit.h"
#include "isa/backends.h"
#include "isa/invariants.h"
#include "kernels/elementwise/generator.h"
#include "kernels/normalization/generator.h"
#include "kernels/pooling/channel_sums.h"
#include "kernels/pooling/generator.h"
#include "kernels/resize/generator.h"
#include "plans.h"
#include "reorder/compensation.h"
#include "reorder/plan.h"
#include "support/elements.h"
#include "support/reorder_case.h"
#include "support/targets.h"

namespace qkiln::testing {
namespace {

using Names = std::set<std::string>;

class GeneratedCode : public ::testing::TestWithParam<const NamedTarget*> {
 protected:
  /// Returns the code's size.
  template <class Spec>
  std::size_t check(const Spec& spec) {
    const isa::Assembly assembly = generate(spec, target_);
    Audit result = audit(assembly, target_);
    EXPECT_EQ(result.fault, "") << name_of(spec);
    instruction_sets_.merge(result.instruction_sets);
    return assembly.bytes.size();
  }

  std::size_t check(const LayerPlan& plan) {
    return std::visit([&](const auto& spec) { return this->check(spec); }, plan.spec);
  }

  const isa::Target& target_ = GetParam()->target;
  Names instruction_sets_;
};

INSTANTIATE_TEST_SUITE_P(, GeneratedCode, each_of(all_instruction_sets()), name_of_target);

TEST_P(GeneratedCode, OfEveryConvolutionFamilyKeepsTheRules) {
  Names kinds;
  for (const Layer& layer : varied_layers()) {
    SCOPED_TRACE(to_string(layer));
    for (const LayerPlan& plan : plans_for(layer, target_)) {
      check(plan);
      kinds.insert(plan.kernel_name.substr(target_.name.size() + 1));
    }
  }
  const bool is_fused = target_.dot == isa::Dot::fused;
  Names expected = is_fused ? Names{"dense_bytes",  "dense_shifted",  "cropped_bytes",   "cropped_shifted",
                                    "direct_bytes", "direct_shifted", "depthwise_bytes", "grouped_bytes"}
                            : Names{"dense_words",      "dense_listed",  "dense_mirrored", "cropped_listed",
                                    "cropped_mirrored", "cropped_words", "direct_words"};
  expected.insert({"depthwise_words", "grouped_words", "grouped_evenly_words", "winograd_2x2", "winograd_4x4"});
  expected.insert(is_fused ? "direct_long_bytes" : "direct_long_words");
  EXPECT_TRUE(std::ranges::includes(kinds, expected)) << ::testing::PrintToString(kinds);
  EXPECT_EQ(instruction_sets_.contains("AVX_VNNI") || instruction_sets_.contains("AVX512_VNNI_512"), is_fused);
}

TEST_P(GeneratedCode, OfEveryOutputStageKeepsTheRules) {
  for (Layer layer : {Layer{1, 16, 19, {1, 3, 3}}, Layer{19, 1, 1, {1, 1, 3}}}) {
    for (const Stage& stage : all_stages()) {
      SCOPED_TRACE(to_string(stage));
      layer.output = {.type = stage.dst_type, .rescale = stage.rescale, .activation = stage.activation};
      for (const LayerPlan& plan : plans_for(layer, target_)) check(plan);
    }
  }
}

/// The options take turns, with periods that let each meet every layout.
ReorderOptions options_for(const reorder::Problem& problem, std::size_t turn) {
  if (turn % 3 == 0) return {};
  const Axes axes = turn % 3 == 1 ? Axes::per_tensor() : Axes::of({problem.src.rank() > 1 ? 1 : 0});
  ReorderOptions options{
      .src_scales = axes, .dst_scales = axes, .rounding = all_roundings[turn % 4], .sum = turn % 7 < 2};
  if (testing::is_integer(problem.src.type())) options.src_zero_points = axes;
  if (testing::is_integer(problem.dst.type())) options.dst_zero_points = axes;
  return options;
}

TEST_P(GeneratedCode, OfEveryKindOfReorderKeepsTheRules) {
  struct Move {
    Index channels;
    const char* from;
    const char* to;
  };
  Names kinds;
  std::size_t turn = 0;
  for (const DataType src : all_types) {
    for (const DataType dst : all_types) {
      std::vector<reorder::Problem> problems;
      for (const auto& [channels, from, to] :
           {Move{19, "nhwc", "nhwc"}, Move{19, "nchw", "nhwc"}, Move{3, "nchw", "nhwc"}, Move{3, "nhwc", "nchw"}}) {
        problems.push_back({{{1, channels, 3, 7}, src, from}, {{1, channels, 3, 7}, dst, to}, {}});
      }
      problems.push_back({MemoryDesc::strided({21}, src, {3}), MemoryDesc::strided({21}, dst, {2}), {}});
      for (reorder::Problem& problem : problems) {
        problem.options = options_for(problem, ++turn);
        for (const reorder::NestPlan& nest : make_plan(problem, target_).nests) {
          check(nest.spec);
          kinds.emplace(to_string(kind_of(nest.spec)));
        }
      }
    }
  }
  EXPECT_EQ(kinds, (Names{"general", "image", "stream", "transpose"}));
}

TEST_P(GeneratedCode, OfPoolingAndElementwiseKeepsTheRules) {
  for (const DataType type : byte_types) {
    using enum ElementwiseKind;
    for (const ElementwiseKind kind : {table, scale_shift, add, multiply})
      check(kernels::elementwise::Spec{kind, type, type});
    for (const PoolingKind kind : {PoolingKind::max, PoolingKind::average, PoolingKind::global_average}) {
      for (const Index channels : {3, 1003})
        check(kernels::pooling::Spec{kind, type, channels, {.pixels = 8, .taps = 3, .stride = 2}});
    }
  }
  EXPECT_EQ(instruction_sets_.contains("AVX512_VBMI_512"), target_.permutes_bytes);
}

TEST_P(GeneratedCode, OfTheOtherOperationsKeepsTheRules) {
  for (const DataType type : byte_types) {
    check(kernels::pooling::SumSpec{type});
    check(reorder::SumSpec{type, 19});
    check(kernels::pooling::Spec{.kind = PoolingKind::rescaled_average, .type = type, .channels = 1003});
    for (const int rows : {1, 2, 4}) check(kernels::resize::Spec{rows > 1, rows, type, 1003});
    for (const NormalizationKind kind : {NormalizationKind::softmax, NormalizationKind::layer_norm}) {
      for (const DataType dst_type : {type, DataType::f32}) {
        for (const bool is_short : {false, true}) {
          check(kernels::normalization::Spec{kind, type, dst_type, 15, is_short});
          if (kind == NormalizationKind::softmax)
            check(kernels::normalization::Spec{kind, type, dst_type, 15, is_short, true});
        }
      }
    }
  }
  for (Layer layer : varied_layers()) {
    layer.output.residual = kernels::ResidualRole::a;
    for (const LayerPlan& plan : plans_for(layer, target_)) check(plan);
  }
}

TEST_P(GeneratedCode, StaysSmallForHugeProblems) {
  // Code that spent even one instruction on each tap or channel would take more.
  constexpr std::size_t most_bytes = 64 * 1024;
  for (Layer layer : std::initializer_list<Layer>{{1, 30001, 9},
                                                  {1, 3, 30001},
                                                  {1, 1, 9, {1, 1, 30001}},
                                                  {1, 1, 9, {1, 30001, 1}},
                                                  {1, 1, 9, {31, 31, 31}},
                                                  {1, 2001, 17, {1, 3, 3}},
                                                  {30001, 1, 1, {1, 3, 3}},
                                                  {9, 1, 1, {1, 1, 30001}},
                                                  {9, 1, 1, {1, 1, 30001}, 10001},
                                                  {9, 1, 1, {1, 173, 173}},
                                                  {3, 2, 2, {31, 31, 31}}}) {
    for (const Spread spread : {Spread::small, Spread::off_centre}) {
      layer.spread = spread;
      layer.image = {1, 19, 1000003};
      for (const LayerPlan& plan : plans_for(layer, target_)) {
        EXPECT_LT(check(plan), most_bytes) << to_string(layer) << ": " << plan.kernel_name;
      }
    }
  }
  EXPECT_LT(check(kernels::pooling::Spec{.kind = PoolingKind::average, .channels = 1000003}), most_bytes);
  const Dims dims{1003, 1003, 1003, 1003};
  const reorder::Problem problem{
      {dims, DataType::f32, "nchw"}, {dims, DataType::u8, "nhwc"}, {.dst_scales = Axes::of({1})}};
  for (const reorder::NestPlan& nest : make_plan(problem, target_).nests) EXPECT_LT(check(nest.spec), most_bytes);
}

isa::Assembly function_of(Bytes bytes) {
  bytes.insert(bytes.begin(), 0x90);
  return {.bytes = bytes, .instruction_bytes = bytes.size(), .entries = {1}};
}

TEST(Audit, FindsEachKindOfFault) {
  struct Case {
    Isa isa;
    Bytes bytes;
    const char* fault;
  };
  const std::vector<Case> cases{
      {Isa::sse41, {0xC5, 0xF9, 0xFE, 0xC0}, "vpaddd (AVX)"},
      {Isa::sse41, {0x66, 0x0F, 0x38, 0x37, 0xC0}, "pcmpgtq (SSE42)"},
      {Isa::avx2, {0x66, 0x0F, 0xFE, 0xC0}, "paddd (SSE2)"},
      {Isa::avx2, {0x62, 0xF1, 0x7D, 0x28, 0xFE, 0xC0}, "vpaddd (AVX512F_256)"},
      {Isa::avx2, {0xC4, 0xE2, 0x7D, 0x50, 0xC0}, "vpdpbusd (AVX_VNNI)"},
      {Isa::avx_vnni, {0x62, 0xF2, 0x7D, 0x28, 0x50, 0xC0}, "vpdpbusd (AVX512_VNNI_256)"},
      {Isa::avx512_vnni, {0xC4, 0xE2, 0x7D, 0x50, 0xC0}, "vpdpbusd (AVX_VNNI)"},
      {Isa::avx512_vnni, {0x62, 0xF2, 0x7D, 0x48, 0x8D, 0xC0}, "vpermb (AVX512_VBMI_512)"},
      {Isa::avx512, {0x62, 0xF2, 0x7D, 0x48, 0x50, 0xC0}, "vpdpbusd (AVX512_VNNI_512)"},
      {Isa::avx2, {0xC3}, "vzeroupper"},
      {Isa::sse41, {0xC3}, "does not start a frame"},
      {Isa::sse41, {0x55, 0x53, 0x31, 0xED}, "frame pointer"},       // xor ebp, ebp
      {Isa::sse41, {0x55, 0x48, 0x83, 0xEC, 0x40, 0x5D}, "locals"},  // sub rsp, 64
      {Isa::sse41, {0x0F, 0xAE, 0x17}, "writes MXCSR"},
      {Isa::avx2, {0xC5, 0xF8, 0xAE, 0x17}, "writes MXCSR"},
      {Isa::sse41, {0x31, 0xDB}, "not saved"},              // xor ebx, ebx
      {Isa::sse41, {0x53, 0x5B, 0x31, 0xDB}, "not saved"},  // Likewise, after its pop.
      {Isa::sse41, {0x53, 0x55, 0x5B}, "twin"},
      {Isa::sse41, {0x53, 0xC3}, "on the stack"},
      {Isa::sse41, {0x90}, "one return"},
      {Isa::sse41, {0x06}, "no instruction"},
  };
  for (const auto& [isa, bytes, fault] : cases) {
    const std::string found = audit(function_of(bytes), isa::backend_for(isa).target).fault;
    EXPECT_NE(found.find(fault), std::string::npos) << fault << " is not in: " << found;
  }
}

/// Calls the function with 1 in each callee-saved register, and returns whether they all still hold it.
bool keeps_callee_saved_registers(const isa::Assembly& assembly) {
  const isa::Code code(assembly);
  auto function = reinterpret_cast<std::uintptr_t>(&code.instructions()[assembly.entries[0]]);
  asm volatile(
      "sub $128, %%rsp\n"  // The compiler may keep values below the stack pointer.
      ".irp saved, rbx, rbp, r12, r13, r14, r15\n push %%\\saved\n mov $1, %%\\saved\n .endr\n"
      "call *%%rax\n"
      "xor %%eax, %%eax\n"
      ".irp saved, r15, r14, r13, r12, rbp, rbx\n dec %%\\saved\n or %%\\saved, %%rax\n pop %%\\saved\n .endr\n"
      "add $128, %%rsp"
      : "+a"(function)
      :
      : "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "cc", "memory");
  return function == 0;
}

TEST(CallFrame, RestoresRegistersWhenAFunctionUsesThemAll) {
  isa::Emitter emit(isa::backend_for(Isa::sse41).target);
  emit.function(isa::Entry<int>{}, [&] {
    std::vector<isa::Scoped<isa::Scalar>> all;
    while (all.size() < 13) emit.add(all.emplace_back(emit.scalar()), 5);
    emit.store(emit.local(sizeof(Index)), all.front());
  });
  EXPECT_TRUE(keeps_callee_saved_registers(emit.finish()));
  EXPECT_FALSE(keeps_callee_saved_registers(function_of({0x31, 0xDB, 0xC3})));
}

TEST(Invariants, StandInForMemoryOnlyWhileTheyLiveAndLeaveTheSpareRegisters) {
  using Steps = std::function<void(isa::Emitter&, isa::Scalar base, isa::Vector sum)>;
  const auto code_of = [](const Steps& steps) {
    isa::Emitter emit(isa::backend_for(Isa::avx2).target);
    emit.function(isa::Entry<int>{}, [&] {
      const auto base = emit.scalar();
      const auto sum = emit.vector();
      steps(emit, base, sum);
    });
    return emit.finish().bytes;
  };
  const auto with_invariants = [](isa::Emitter& emit, isa::Scalar base, isa::Vector sum) {
    const auto total = emit.scalar();
    {
      isa::Invariants invariants(emit, {.vectors = emit.free_vectors() - 1});
      invariants.hold_scalar(at(base));
      for (const Index offset : {0, 32}) invariants.hold_vector(at(base, offset));
      emit.add(total, at(base));
      for (const Index offset : {0, 32}) emit.apply(isa::Op::add_i32, sum, at(base, offset));
    }
    emit.add(total, at(base));
    emit.apply(isa::Op::add_i32, sum, at(base));
  };
  const auto by_hand = [](isa::Emitter& emit, isa::Scalar base, isa::Vector sum) {
    const auto total = emit.scalar();
    const auto scalar = emit.scalar(at(base));
    const auto vector = emit.vector();
    emit.load(vector, at(base));
    emit.add(total, isa::Scalar(scalar));
    emit.apply(isa::Op::add_i32, sum, isa::Vector(vector));
    emit.apply(isa::Op::add_i32, sum, at(base, 32));
    emit.add(total, at(base));
    emit.apply(isa::Op::add_i32, sum, at(base));
  };
  EXPECT_EQ(code_of(with_invariants), code_of(by_hand));
}

}  // namespace
}  // namespace qkiln::testing
