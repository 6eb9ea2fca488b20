#include <algorithm>
#include <iomanip>
#include <iostream>

#include "cli/commands.h"
#include "cli/progress.h"
#include "files/csv.h"
#include "problems/mobilenet_v2.h"
#include "problems/timing.h"
#include "problems/workload.h"

namespace qkiln::tools {
namespace {

constexpr double max_multiply_adds = 1e12;
constexpr int planning_samples = 5;

struct Measurement {
  std::string kernel{};
  Cost cost{};
  std::optional<std::string> mismatch{};  ///< If there is one, nothing was timed.
  Timing run{};
  Microseconds plan{};
};

Measurement measure(const ListRow& row, const Engine& engine, Executor* executor) {
  const Problem problem = make_workload(row);
  const auto job = prepare(problem, engine, executor ? executor->concurrency() : 1);
  Measurement result{.kernel = job->kernel_name(), .cost = cost_of(problem, *job)};
  if (result.cost.multiply_adds > max_multiply_adds) throw InputError("more than the limit of 10^12 multiply-adds");

  Output output = job->make_output();
  job->run(output, executor);
  result.mismatch = find_mismatch(problem, result.cost, output);
  if (result.mismatch) return result;

  std::vector<Microseconds> plans(planning_samples);
  std::ranges::generate(plans, [&] { return job->time_planning(); });
  result.plan = summarize(plans).median;
  result.run = time_calls([&] { job->run(output, executor); });
  return result;
}

/// Prints rows as they come, as CSV or as a table with a total.
class Report {
 public:
  Report(const ShapeList& list, bool csv) : csv_(csv) {
    for (const ListRow& row : list.rows) name_width_ = std::max(name_width_, static_cast<int>(row.name.size()));
    std::cout << std::fixed << std::setprecision(csv_ ? 3 : 1);
    print("name", "kernel", "repeat", "best_us", "median_us", "plan_us", "gmac_per_s", "gb_per_s");
  }

  void add(const ListRow& row, const Measurement& result) {
    const auto billions_a_second = [&](double amount) { return amount / result.run.best.count() / 1e3; };
    print(row.name, result.kernel, row.repeat, result.run.best.count(), result.run.median.count(), result.plan.count(),
          billions_a_second(result.cost.multiply_adds), billions_a_second(result.cost.bytes));
    total_ += result.run.best * row.repeat;
  }

  void print_total() const {
    if (!csv_) std::cout << "total of best_us times repeat: " << total_.count() << " us\n";
  }

 private:
  template <class... Figures>
  void print(const std::string& name, const std::string& kernel, const Figures&... figures) const {
    if (csv_) {
      std::cout << csv_cell(name);
      ((std::cout << ',' << figures), ...) << ',' << csv_cell(kernel);
    } else {
      std::cout << std::left << std::setw(name_width_) << name << std::right;
      ((std::cout << ' ' << std::setw(10) << figures), ...) << "  " << kernel;
    }
    std::cout << '\n' << std::flush;
  }

  bool csv_;
  int name_width_ = 4;
  Microseconds total_{};
};

}  // namespace

ExitCode run_bench(const BenchOptions& options) {
  const std::string source = options.list.value_or("the built-in list");
  ShapeList list = options.list ? read_shape_list(source) : mobilenet_v2_list();
  for (const std::string& column : list.ignored_columns) {
    std::cerr << "qkiln: " << source << ": ignoring the unknown column " << in_quotes(column) << '\n';
  }
  std::erase_if(list.rows, [&](const ListRow& row) { return row.name.find(options.filter) == std::string::npos; });
  if (list.rows.empty()) throw InputError(source + ": no name contains " + in_quotes(options.filter));

  const Engine engine({.cache_bytes = 0});  // So that every plan generates its code.
  const auto pool = make_pool(options.threads);
  Report report(list, options.csv);
  Progress progress;
  ExitCode code = ExitCode::success;
  for (std::size_t index = 0; index < list.rows.size(); ++index) {
    const ListRow& row = list.rows[index];
    const std::string place = source + ": line " + std::to_string(row.line) + ' ' + in_quotes(row.name);
    progress.show(index, list.rows.size(), row.name);
    const Measurement result = at_place(place, [&] { return measure(row, engine, pool.get()); });
    progress.clear();
    if (result.mismatch) {
      std::cerr << "FAILED " << row.name << " (" << result.kernel << "): " << *result.mismatch << '\n';
      code = ExitCode::mismatch;
    } else {
      report.add(row, result);
    }
  }
  if (code == ExitCode::success) report.print_total();
  return code;
}

}  // namespace qkiln::tools
