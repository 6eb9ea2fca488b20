// Engine options, the environment variables behind them, and the diagnostics that they turn on.

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>

#include "engine/selection.h"
#include "jit_test.h"
#include "support/elements.h"

namespace qkiln::testing {
namespace {

bool mentions(std::string_view text, std::string_view words) { return text.find(words) != std::string_view::npos; }

/// Starts without any of qkiln's variables, and with an empty folder.
// NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs.
class Settings : public JitTest {
 protected:
  Settings() {
    for (const char* name : {"QKILN_ISA", "QKILN_CACHE_BYTES", "QKILN_VERBOSE", "QKILN_DUMP_DIR", "QKILN_PERF_MAP"}) {
      if (const char* value = std::getenv(name)) saved_[name] = value;
      saved_.try_emplace(name);
      unsetenv(name);
    }
    EXPECT_NE(mkdtemp(folder.data()), nullptr);
  }

  ~Settings() override {
    for (const auto& [name, value] : saved_) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
    std::filesystem::remove(perf_map, ignored);
  }

  static void set(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

  [[nodiscard]] std::vector<std::filesystem::path> dumps() const {
    return {std::filesystem::directory_iterator(folder), {}};
  }

  [[nodiscard]] std::string printed_by_planning(const EngineOptions& options = {}) const {
    ::testing::internal::CaptureStderr();
    (void)convolution.plan(jit_engine(options));
    return ::testing::internal::GetCapturedStderr();
  }

  std::string folder = ::testing::TempDir() + "qkiln-XXXXXX";
  const std::string perf_map = "/tmp/perf-" + std::to_string(getpid()) + ".map";

 private:
  std::map<std::string, std::optional<std::string>> saved_;
};
// NOLINTEND(concurrency-mt-unsafe)

TEST(Names, RoundTripAndUnknownOnesListTheChoices) {
  for (const Isa isa : all_isas()) {
    EXPECT_EQ(parse_isa(to_string(isa)), isa);
  }
  for (const DataType type : all_types) EXPECT_EQ(parse_data_type(to_string(type)), type);
  for (const Rounding rounding : all_roundings) EXPECT_EQ(parse_rounding(to_string(rounding)), rounding);
  EXPECT_TRUE(is_refused([] { (void)parse_isa("neon"); }, "avx512_vnni"));
  EXPECT_TRUE(is_refused([] { (void)parse_data_type("f64"); }, "bf16"));
  EXPECT_TRUE(is_refused([] { (void)parse_rounding("up"); }, "divide_even"));
}

TEST(Names, BackendsHaveOtherSpellings) {
  EXPECT_EQ(parse_isa("AVX2"), Isa::avx2);
  EXPECT_EQ(parse_isa("Sse4.1"), Isa::sse41);
  EXPECT_EQ(parse_isa("AVX2_VNNI"), Isa::avx_vnni);
  EXPECT_EQ(parse_isa("avx512_core_vnni"), Isa::avx512_vnni);
  EXPECT_EQ(parse_isa("avx512_core"), Isa::avx512);
  EXPECT_EQ(parse_isa("auto"), Isa::avx512_vnni);
}

TEST_F(Settings, DefaultsAreTheBestBackendSixteenMebibytesAndSilence) {
  EXPECT_EQ(printed_by_planning(), "");
  for (const char* name : {"QKILN_ISA", "QKILN_CACHE_BYTES", "QKILN_VERBOSE", "QKILN_DUMP_DIR", "QKILN_PERF_MAP"}) {
    set(name, "");
  }
  const Engine engine;
  EXPECT_EQ(engine.isa(), engine.available_isas().back());
  EXPECT_EQ(engine.cache_stats().budget, 16 << 20);
  EXPECT_FALSE(engine.cpu_name().empty());
  EXPECT_EQ(printed_by_planning(), "");
  EXPECT_FALSE(std::filesystem::exists(perf_map));
}

TEST_F(Settings, IsaVariableLowersButNeverRaises) {
  const std::vector<Isa> available = Engine().available_isas();
  for (const Isa limit : all_isas()) {
    set("QKILN_ISA", std::string(to_string(limit)));
    const Engine engine;
    EXPECT_EQ(engine.isa(), engine::select_backend(isa::host_cpu(), limit, "").isa);
    EXPECT_EQ(engine.available_isas(), available);
    const bool was_granted = engine.isa() == limit;
    EXPECT_TRUE(was_granted || mentions(engine.isa_reason(), to_string(limit))) << engine.isa_reason();
  }
  set("QKILN_ISA", "PORTABLE");
  EXPECT_TRUE(mentions(Engine().isa_reason(), "QKILN_ISA"));
}

TEST_F(Settings, BadVariablesAreNamedAndExplicitOptionsWin) {
  set("QKILN_ISA", "avx3");
  EXPECT_TRUE(is_refused([] { Engine(); }, "QKILN_ISA"));
  EXPECT_TRUE(is_refused([] { Engine(); }, "sse41"));
  for (const char* bytes : {"lots", "-1", "4k", "1.5", "99999999999999999999"}) {
    set("QKILN_CACHE_BYTES", bytes);
    EXPECT_TRUE(is_refused([] { jit_engine(); }, "QKILN_CACHE_BYTES")) << bytes;
  }
  set("QKILN_DUMP_DIR", folder + "/missing");
  EXPECT_TRUE(is_refused([] { jit_engine({.cache_bytes = 1}); }, "QKILN_DUMP_DIR"));
  EXPECT_EQ(jit_engine({.cache_bytes = 5, .dump_dir = ""}).cache_stats().budget, 5);
}

TEST_F(Settings, CacheBytesVariableSetsTheBudget) {
  for (const std::size_t bytes : {0UL, 65536UL, 1UL << 40}) {
    set("QKILN_CACHE_BYTES", std::to_string(bytes));
    EXPECT_EQ(Engine().cache_stats().budget, bytes);
  }
}

TEST_F(Settings, LogHasALinePerPlan) {
  std::vector<std::string> lines;
  const Engine engine = jit_engine({.log = [&](std::string_view line) { lines.emplace_back(line); }});
  const PlannedConvolution planned = convolution.plan(engine);
  (void)convolution.plan(engine);
  const Reorder planned_reorder = reorder.plan(engine);
  EXPECT_TRUE(runs_right(planned));
  ASSERT_EQ(lines.size(), 3);
  for (const char* words : {"convolution", "5x6x19", planned.convolution.kernel_name().c_str(), "miss", " us"}) {
    EXPECT_TRUE(mentions(lines[0], words)) << words << " is not in " << lines[0];
  }
  EXPECT_TRUE(mentions(lines[1], "hit")) << lines[1];
  EXPECT_TRUE(mentions(lines[2], "f32 300") && mentions(lines[2], planned_reorder.kernel_name())) << lines[2];
}

TEST_F(Settings, LogSaysWhyFasterKernelsDeclined) {
  std::string line;
  const auto log = [&](std::string_view text) { line = text; };
  (void)ConvolutionCase(dense(5, 7, {9, 9}, {5, 5})).plan(jit_engine({.log = log}));
  EXPECT_TRUE(mentions(line, "declined")) << line;
  const Engine portable({.max_isa = Isa::portable, .log = log});
  (void)convolution.plan(portable);
  EXPECT_TRUE(mentions(line, portable.isa_reason())) << line;
}

TEST_F(Settings, VerbosePrintsToStandardErrorUnlessThereIsALog) {
  set("QKILN_VERBOSE", "1");
  const std::string printed = printed_by_planning();
  EXPECT_TRUE(printed.starts_with("qkiln: convolution")) << printed;
  EXPECT_EQ(std::ranges::count(printed, '\n'), 1);
  EXPECT_EQ(printed_by_planning({.log = [](std::string_view) {}}), "");
  set("QKILN_VERBOSE", "0");
  EXPECT_EQ(printed_by_planning(), "");
}

TEST_F(Settings, DumpsHoldEachKernelUnderAReadableName) {
  set("QKILN_DUMP_DIR", folder);
  (void)convolution.plan(jit_engine({.dump_dir = ""}));
  EXPECT_TRUE(dumps().empty());

  const Engine engine = jit_engine();
  (void)convolution.plan(engine);
  (void)convolution.plan(engine);
  ASSERT_EQ(dumps().size(), 1);
  const std::filesystem::path dump = dumps().front();
  EXPECT_TRUE(mentions(dump.filename().string(), "depthwise")) << dump;
  EXPECT_GT(file_size(dump), 100);
  EXPECT_LE(file_size(dump), engine.cache_stats().bytes);

  (void)ConvolutionCase(depthwise(19, {5, 6}, {5, 5})).plan(engine);
  (void)reorder.plan(engine);
  EXPECT_EQ(dumps().size(), 3);
}

TEST_F(Settings, PerfMapNamesExecutableRanges) {
  set("QKILN_PERF_MAP", "1");
  (void)convolution.plan(jit_engine({.perf_map = false}));
  EXPECT_FALSE(std::filesystem::exists(perf_map));

  const Engine engine = jit_engine();
  (void)convolution.plan(engine);
  (void)reorder.plan(engine);
  std::ifstream file(perf_map);
  std::vector<std::string> names;
  std::uintptr_t start = 0;
  std::size_t size = 0;
  for (std::string name; file >> std::hex >> start >> size && std::getline(file, name); names.push_back(name)) {
    EXPECT_GT(size, 0);
    EXPECT_TRUE(std::ranges::any_of(mappings(), [&](const Mapping& mapping) {
      return mapping.executable && mapping.begin <= start && start + size <= mapping.end;
    })) << name;
  }
  ASSERT_EQ(names.size(), 2);
  EXPECT_TRUE(mentions(names[0], "depthwise")) << names[0];
}

}  // namespace
}  // namespace qkiln::testing
