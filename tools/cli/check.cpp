#include <algorithm>
#include <filesystem>
#include <iostream>

#include "check/case_file.h"
#include "check/sweep.h"
#include "cli/commands.h"
#include "cli/progress.h"

namespace qkiln::tools {
namespace {

struct Tally {
  std::uint64_t passed = 0;
  std::uint64_t failed = 0;

  void add(bool has_passed) { ++(has_passed ? passed : failed); }
};

/// Runs cases on the chosen backends and keeps the score. A case passes if it does on all of them.
class Checker {
 public:
  explicit Checker(const CheckOptions& options) : all_isas_(options.all_isas), pool_(make_pool(options.threads)) {
    const Engine chosen;
    for (const Isa isa : all_isas_ ? chosen.available_isas() : std::vector{chosen.isa()}) {
      backends_.push_back({.engine = Engine({.max_isa = isa})});
    }
  }

  void check_file(const std::string& path) {
    reporting_errors([&] {
      const CaseFile file(path);
      for (std::size_t index = 0; index < file.size(); ++index) {
        progress_.show(index, file.size(), std::filesystem::path(path).filename().string());
        const Case test = file.load(index);
        const std::string label = path + ": " + test.name;
        at_place(label, [&] { check(test, label); });
      }
    });
  }

  void sweep(std::uint64_t first_seed, std::uint64_t count) {
    const Engine oracle({.max_isa = Isa::portable});
    std::cout << "Comparing " << count << " random problems with portable, from seed " << first_seed << '\n';
    for (std::uint64_t index = 0; index < count; ++index) {
      progress_.show(index, count, "sweep");
      const Case test = sweep_case(first_seed + index, oracle);
      check(test, test.name);
    }
  }

  /// One bad file does not hide the results of the others.
  template <class Body>
  void reporting_errors(const Body& body) {
    try {
      body();
    } catch (const InputError& error) {
      progress_.clear();
      std::cerr << "qkiln: " << error.what() << '\n';
      saw_bad_input_ = true;
    }
  }

  [[nodiscard]] std::uint64_t cases_run() const { return cases_.passed + cases_.failed; }

  ExitCode finish() {
    progress_.clear();
    for (const Isa isa : all_isas()) {
      const auto backend = std::ranges::find(backends_, isa, [](const Backend& each) { return each.engine.isa(); });
      if (backend != backends_.end()) {
        std::cout << to_string(isa) << ": " << backend->tally.passed << " of " << cases_run() << " right\n";
      } else if (all_isas_) {
        std::cout << to_string(isa) << ": skipped, as it cannot run here\n";
      }
    }
    std::cout << cases_.passed << " passed, " << cases_.failed << " failed\n";
    if (saw_bad_input_) return ExitCode::bad_input;
    return cases_.failed == 0 ? ExitCode::success : ExitCode::mismatch;
  }

  [[nodiscard]] bool saw_bad_input() const { return saw_bad_input_; }

 private:
  struct Backend {
    Engine engine;
    Tally tally{};
  };

  void check(const Case& test, const std::string& label) {
    bool passed = true;
    for (auto& [engine, tally] : backends_) {
      const std::string isa(to_string(engine.isa()));
      auto [failure, kernel] = judge(test, engine, pool_.get());
      if (all_isas_ && !failure && !kernel.empty() && !kernel.starts_with(isa + ':')) {
        failure = "the kernel belongs to another backend";
      }
      tally.add(!failure);
      if (!failure) continue;
      passed = false;
      progress_.clear();
      std::cout << "FAILED " << label << " on " << isa << (kernel.empty() ? "" : " (" + kernel + ')') << ": "
                << *failure << '\n';
    }
    cases_.add(passed);
  }

  bool all_isas_;
  std::unique_ptr<ThreadPool> pool_;
  std::vector<Backend> backends_;
  Progress progress_;
  Tally cases_;
  bool saw_bad_input_ = false;
};

/// The path itself, or the .json files below it. Hidden ones, such as the "._" files of macOS, are left out.
std::vector<std::string> case_files(const std::string& path) {
  std::error_code reported_when_read;
  if (!std::filesystem::is_directory(path, reported_when_read)) return {path};
  std::vector<std::string> files;
  at_place(path, [&] {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(path)) {
      const std::string name = entry.path().filename().string();
      const bool is_json = name.ends_with(".json") || name.ends_with(".JSON");
      if (is_json && !name.starts_with('.') && !entry.is_directory()) files.push_back(entry.path().string());
    }
  });
  std::ranges::sort(files);
  return files;
}

}  // namespace

ExitCode run_check(const CheckOptions& options) {
  Checker checker(options);
  if (options.paths.empty()) checker.sweep(options.seed, options.count);
  for (const std::string& path : options.paths) {
    checker.reporting_errors([&] {
      const std::uint64_t before = checker.cases_run();
      for (const std::string& file : case_files(path)) checker.check_file(file);
      if (checker.cases_run() == before && !checker.saw_bad_input()) throw InputError(path + ": no cases found");
    });
  }
  return checker.finish();
}

}  // namespace qkiln::tools
