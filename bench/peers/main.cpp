// Times qkiln and its peers on one list, and prints CSV for compare.py.

#include <CLI/CLI.hpp>
#include <iomanip>
#include <iostream>

#include "files/csv.h"
#include "peers.h"
#include "race.h"

namespace qkiln::bench {
namespace {

bool peers_take(const tools::ListRow& row) {
  const auto* layer = std::get_if<tools::LayerShape>(&row.shape);
  return layer != nullptr ? layer->form == tools::LayerForm::plain
                          : !std::holds_alternative<tools::OperationShape>(row.shape);
}

int run(int argc, char** argv) {
  const std::map<std::string, decltype(&race_speed)> races{
      {"speed", race_speed}, {"planning", race_planning}, {"threads", race_threads}};
  std::string list;
  std::string measure = "speed";
  std::string filter;
  int rounds = 5;
  CLI::App app("Times qkiln and its peers on the backend that QKILN_ISA allows.", "qkiln-peers");
  app.add_option("LIST", list, "A list of layers, products or reorders")->required();
  app.add_option("--measure", measure, "What to time")->check(CLI::IsMember(races));
  app.add_option("--filter", filter, "Only rows whose name contains this");
  app.add_option("--rounds", rounds, "Turns that each rival gets")->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);

  const Isa isa = Engine().isa();
  if (isa == Isa::portable) throw std::runtime_error("the peers cannot be held to the level of portable");
  limit_onednn(isa);
  limit_cpuinfo(isa);

  std::cout << "name,repeat,entrant,us,wrong_percent\n" << std::setprecision(8);
  for (const tools::ListRow& row : tools::read_shape_list(list).rows) {
    if (row.name.find(filter) == std::string::npos) continue;
    if (!peers_take(row)) {
      std::cerr << row.name << " is left out: the peers run only plain layers, products and reorders\n";
      continue;
    }
    const auto race = [&] { return races.at(measure)(row, isa, rounds); };
    for (const Result& result : tools::at_place(list + ": line " + std::to_string(row.line), race)) {
      std::cout << tools::csv_cell(row.name) << ',' << row.repeat << ',' << result.entrant << ',' << result.best.count()
                << ',';
      if (result.wrong_percent) std::cout << *result.wrong_percent;
      std::cout << '\n' << std::flush;
    }
  }
  return 0;
}

}  // namespace
}  // namespace qkiln::bench

int main(int argc, char** argv) {
  try {
    return qkiln::bench::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "qkiln-peers: " << error.what() << '\n';
    return 2;
  }
}
