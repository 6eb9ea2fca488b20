#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/commands.h"
#include "qkiln/engine.h"

namespace qkiln::tools {
namespace {

constexpr int max_threads = 1024;

void add_threads_option(CLI::App& command, int& threads) {
  command.add_option("--threads", threads, "Threads to run on")
      ->check(CLI::Range(1, max_threads))
      ->capture_default_str();
}

CLI::App* add_info(CLI::App& app, InfoOptions& options) {
  CLI::App* info = app.add_subcommand("info", "Show the processor, its backends and why one was chosen");
  info->add_flag("--json", options.json, "Print JSON");
  return info;
}

CLI::App* add_check(CLI::App& app, CheckOptions& options) {
  CLI::App* check = app.add_subcommand("check", "Run conformance cases, or a seeded sweep against portable");
  CLI::Option* paths = check->add_option("PATH", options.paths, "Case files, or folders to search for .json files");
  check->add_flag("--all-isas", options.all_isas, "Run on every backend that this processor has");
  add_threads_option(*check, options.threads);
  check->add_option("--seed", options.seed, "The seed of the sweep's first case; the next have the next seeds")
      ->check(CLI::Range(std::int64_t{0}, std::int64_t{UINT32_MAX}))
      ->capture_default_str()
      ->excludes(paths);
  check->add_option("--count", options.count, "Cases in the sweep")
      ->check(CLI::Range(1, 1'000'000'000))
      ->capture_default_str()
      ->excludes(paths);
  return check;
}

void add_bench(CLI::App& app, BenchOptions& options) {
  CLI::App* bench = app.add_subcommand("bench", "Check and time each row of a list of layers or reorders");
  bench->add_option("LIST", options.list, "A CSV file; without one, MobileNetV2");
  bench->add_flag("--csv", options.csv, "Print CSV");
  bench->add_option("--filter", options.filter, "Only rows whose name contains this")->type_name("SUBSTRING");
  add_threads_option(*bench, options.threads);
}

ExitCode run(int argc, char** argv) {
  CLI::App app("Exact int8 convolution and reorders on generated x86-64 code.", "qkiln");
  app.footer(
      "QKILN_ISA limits the backend: portable, sse41, avx2, avx512, avx_vnni or avx512_vnni.\n"
      "Exits with 0 on success, 1 on a mismatch, and 2 on bad usage or an unreadable file.");
  app.set_version_flag("--version", "qkiln " + std::string(version()));
  app.require_subcommand(0, 1);

  InfoOptions info_options;
  CheckOptions check_options;
  BenchOptions bench_options;
  const CLI::App* info = add_info(app, info_options);
  const CLI::App* check = add_check(app, check_options);
  add_bench(app, bench_options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? ExitCode::success : ExitCode::bad_input;
  }

  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return ExitCode::bad_input;
  }
  if (info->parsed()) return run_info(info_options);
  return check->parsed() ? run_check(check_options) : run_bench(bench_options);
}

}  // namespace
}  // namespace qkiln::tools

int main(int argc, char** argv) {
  try {
    const auto code = qkiln::tools::run(argc, argv);
    if (std::cout.flush()) return static_cast<int>(code);
    std::cerr << "qkiln: cannot write to standard output\n";
  } catch (const std::bad_alloc&) {
    std::cerr << "qkiln: out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << "qkiln: " << error.what() << '\n';
  }
  return static_cast<int>(qkiln::tools::ExitCode::bad_input);
}
