#include <gtest/gtest.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "files/csv.h"
#include "npy_bytes.h"
#include "qkiln/engine.h"

namespace qkiln::tools {
namespace {

/// Runs the built programs as a user does, in a folder of their own.
class Command : public ::testing::Test {
 protected:
  void SetUp() override {
    folder_ = ::testing::TempDir() + "qkiln-XXXXXX";
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::filesystem::path write(const std::string& name, const std::string& content) {
    std::filesystem::path path = std::filesystem::path(folder_) / name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << content;
    return path;
  }

  /// Expects the exit code and each part, and returns all that was printed.
  std::string expect_shell(const std::string& command, int exit_code, const std::vector<std::string>& parts) {
    FILE* pipe = popen(("cd '" + folder_ + "' && " + command + " 2>&1").c_str(), "r");
    if (pipe == nullptr) throw std::runtime_error("cannot start " + command);
    std::string output;
    for (int c = std::fgetc(pipe); c != EOF; c = std::fgetc(pipe)) output += static_cast<char>(c);
    const int status = pclose(pipe);
    EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == exit_code) << command << ": " << status << '\n' << output;
    for (const std::string& part : parts) {
      EXPECT_TRUE(output.find(part) != std::string::npos) << command << " did not print " << part << ":\n" << output;
    }
    return output;
  }

  std::string expect(const std::string& arguments, int exit_code, const std::vector<std::string>& parts) {
    return expect_shell("'" QKILN_TOOL "' " + arguments, exit_code, parts);
  }

 private:
  std::string folder_;
};

/// A file with one case: 3 * [2, 5], and then `more`.
std::string convolution_case(const std::string& expected, const std::string& more = "") {
  return R"([{"name": "tiny", "op": "conv", "src": {"type": "u8", "shape": [1, 2, 1], "values": [2, 5]},
    "weights": {"type": "s8", "shape": [1, 1, 1], "values": [3]},
    "expected": {"type": "s32", "shape": [1, 2, 1], "values": [)" +
         expected + "]}" + more + "}]";
}

const std::string list_header =
    "name,repeat,batch,in_channels,out_channels,groups,input,kernel,stride,dilation,pad_begin,pad_end\n";

TEST_F(Command, HelpSucceedsAndBadUsageExitsWith2) {
  expect("--help", 0, {"info", "check", "bench"});
  expect("info --help", 0, {"--json"});
  expect("check --help", 0, {"--all-isas", "--seed"});
  expect("bench --help", 0, {"--filter"});
  expect("", 2, {"Usage"});
  expect("chek", 2, {"chek"});
  expect("check --threads 0", 2, {"--threads"});
  expect("check --count 0", 2, {"--count"});
  expect("check cases.json --seed 3", 2, {"--seed"});
}

TEST_F(Command, InfoFollowsTheEnvironment) {
  expect_shell("QKILN_ISA=Portable '" QKILN_TOOL "' info --json", 0,
               {R"("isa": "portable")", R"("available": ["portable")"});
  expect_shell("QKILN_ISA=avx3 '" QKILN_TOOL "' info", 2, {"avx3", "avx512_vnni"});
}

TEST_F(Command, CheckAccountsForEveryBackend) {
  write("cases/deep/a.json", "\xEF\xBB\xBF" + convolution_case("6, 15.0"));
  write("cases/._a.json", "what macOS leaves in archives");
  std::vector<std::string> lines;
  const Engine engine;
  for (const Isa isa : all_isas()) {
    const bool runs = std::ranges::count(engine.available_isas(), isa) > 0;
    lines.push_back(std::string(to_string(isa)) + (runs ? ": 1 of 1 right" : ": skipped"));
  }
  EXPECT_TRUE(expect("check cases --all-isas --threads 2", 0, lines).ends_with("\n1 passed, 0 failed\n"));
}

TEST_F(Command, CheckShowsTheFirstDifference) {
  write("a.json", convolution_case("6, 16"));
  expect("check a.json", 1, {"a.json: tiny", "element [0, 1, 0] is 15, expected 16", "0 passed, 1 failed"});
  write("a.json", convolution_case("6, 16", R"(, "tolerance": 1)"));
  expect("check a.json", 0, {"1 passed"});
  write("a.json", convolution_case("6, 15", R"(, "pad_end": [1000000])"));
  expect("check a.json", 1, {"shape is 1x1000002x1, expected 1x2x1"});
}

TEST_F(Command, ARefusalPassesOnlyWhereItIsExpected) {
  write("a.json", convolution_case("0, 0", R"(, "stride": [0], "refused": true)"));
  expect("check a.json", 0, {"1 passed"});
  write("a.json", convolution_case("6, 15", R"(, "refused": true)"));
  expect("check a.json", 1, {"should have refused"});
  write("a.json", convolution_case("6, 15", R"(, "stride": [0])"));
  expect("check a.json", 1, {"refused: ", "stride"});
}

TEST_F(Command, FaultsInACaseFileNameThePlace) {
  write("short.npy", npy_bytes("{'descr': '<i4', 'fortran_order': False, 'shape': (1,)}", "ab"));
  for (const auto& [content, message] : std::vector<std::pair<std::string, std::string>>{
           {"[]", "no cases found"},
           {"", "line 1, column 1: not valid JSON"},
           {"{}", "top level: expected a list"},
           {"[3]", "case 1: expected an object"},
           {std::string(100000, '['), "nested more than 16 deep"},
           {convolution_case("6, 15").substr(0, 120), "line 2, column"},
           {convolution_case("6, 15", R"(, "op": "conv")"), R"(the key "op" appears twice)"},
           {convolution_case("6, 15", R"(, "strides": [1])"), R"(case 1 "tiny": unknown key "strides")"},
           {convolution_case("6, 15", R"(, "groups": "1")"), R"(groups: expected a whole number, found "1")"},
           {convolution_case("6, 15", R"(, "rescale": {"mode": "fixed"})"), R"(rescale.mode: "fixed" is not one of)"},
           {convolution_case("6, 15", R"(, "bias": "gone.npy")"), "bias: gone.npy: cannot be read"},
           {convolution_case("6, 15", R"(, "bias": "short.npy")"), "bias: short.npy: byte "},
           {convolution_case("6"), "expected.values: the shape 1x2x1 needs 2 values"},
           {convolution_case("6, 1.5"), "expected.values[1]: expected a whole number"},
           {convolution_case("6, 4294967311"), "expected.values[1]: 4294967311 is not in"},
       }) {
    write("a.json", content);
    expect("check a.json", 2, {"a.json: ", message});
  }
}

TEST_F(Command, ABadFileDoesNotHideTheOthers) {
  write("cases/a.json", "[");
  write("cases/b.json", convolution_case("6, 15"));
  expect("check cases", 2, {"a.json: line 1", "1 passed, 0 failed"});
}

TEST_F(Command, MissingAndHugeFilesAreRefused) {
  write("empty/readme.txt", "");
  expect("check empty", 2, {"empty: no cases found"});
  expect("check gone.json", 2, {"gone.json: cannot be read"});
  expect("bench empty", 2, {"empty: cannot be read"});
  std::filesystem::resize_file(write("huge", ""), std::uintmax_t{1} << 32);
  expect("check huge", 2, {"huge: larger than the limit of 64 MiB"});
  expect("bench huge", 2, {"huge: larger than the limit of 4 MiB"});
  expect_shell("yes | '" QKILN_TOOL "' bench /dev/stdin", 2, {"larger than the limit"});
}

TEST_F(Command, AFloodOfObjectsIsRefusedBeforeItIsBuilt) {
  std::string flood = "[";
  for (int count = 0; count < 1'000'000; ++count) flood += "{},";
  write("a.json", flood + "{}]");
  expect("check a.json", 2, {"a.json: more than 1000000 lists and objects"});
}

TEST_F(Command, LackOfMemoryIsSaidInWords) {
#ifdef QKILN_SANITIZED_HEAP
  GTEST_SKIP() << "a sanitizer needs all of the address space";
#endif
  write("list.csv", list_header + "large,1,1,512,512,1,1000x1000,1x1,1x1,1x1,0x0,0x0\n");
  const std::string output = expect_shell("ulimit -v 400000 && '" QKILN_TOOL "' bench list.csv", 2, {"out of memory"});
  EXPECT_EQ(output.find("bad_alloc"), std::string::npos) << output;
}

TEST_F(Command, CheckWithoutAPathSweeps) { expect("check --seed 7 --count 20", 0, {"seed 7", "20 passed, 0 failed"}); }

TEST_F(Command, BenchPrintsTheFilteredRowsAsCsv) {
  write("list.csv", list_header + "\"a, b\",3,1,8,8,1,9,3,1,1,1,1\nother,1,1,8,8,8,9,3,1,1,1,1\n");
  const std::string output = expect("bench list.csv --csv --threads 2 --filter 'a,'", 0,
                                    {"name,repeat,best_us,median_us,plan_us,gmac_per_s,gb_per_s,kernel\n"});
  CsvReader reader(output, ',');
  reader.next();
  const std::vector<std::string> row = reader.next().value();
  ASSERT_EQ(row.size(), 8U);
  EXPECT_EQ(row[0], "a, b");
  EXPECT_EQ(row[1], "3");
  const double best_us = std::stod(row[2]);
  EXPECT_LE(best_us, std::stod(row[3]));
  EXPECT_GT(std::stod(row[4]), 0);
  const double rate = 9 * 8 * 8 * 3 / best_us / 1000;
  EXPECT_NEAR(std::stod(row[5]), rate, rate / 20 + 0.001);
  EXPECT_TRUE(row[7].starts_with(std::string(to_string(Engine().isa())) + ':'));
  EXPECT_FALSE(reader.next());
}

TEST_F(Command, BenchRunsReordersAndTheBuiltInList) {
  expect("bench '" QKILN_LISTS "/reorder.csv' --filter odd", 0, {"quantize_transpose_odd", "total"});
  expect("bench --filter 6.1.dw", 0, {"mobilenet_v2.6.1.dw"});
  expect("bench --filter resnet", 2, {R"(no name contains "resnet")"});
}

TEST_F(Command, BenchNamesTheLineOfAnImpossibleLayer) {
  write("list.csv", list_header + "\nodd,1,1,5,4,2,9,3,1,1,1,1\n");
  expect("bench list.csv", 2, {R"(list.csv: line 3 "odd": )", "groups"});
  write("list.csv", list_header + "vast,1,1000,64,64,1,99999x99999,1x1,1x1,1x1,0x0,0x0\n");
  expect("bench list.csv", 2, {"list.csv: line 2", "limit of 1024 MiB"});
}

TEST_F(Command, TheDemoAgreesOnEveryBackendAndKeepsItsSignal) {
  const std::string output = expect_shell("'" QKILN_DEMO "'", 0, {"52 int8 convolutions", "yes"});
  const std::string before_count = "features with ";
  EXPECT_GT(std::stoi(output.substr(output.find(before_count) + before_count.size())), 100);
}

}  // namespace
}  // namespace qkiln::tools
