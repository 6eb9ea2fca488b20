#include "engine/sharing.h"

#include "base/float_mode.h"
#include "base/text.h"

namespace qkiln::engine {
namespace {

/// A thread's share should take a few microseconds, or waking it costs more than it gains.
constexpr double least_share_cycles = 10'000;
/// The smallest leftover must outweigh the cost of claiming it.
constexpr double least_cut_share_cycles = 4 * least_share_cycles;
/// What cutting leftovers may add to a share. The estimate is high, since a thread finds its own weights in its cache.
constexpr double most_cutting_overhead = 0.2;

}  // namespace

void require_part(Part part) {
  require(part.index >= 0 && part.index < part.count, {"part: index ", part.index, " is not one of ", part.count});
}

int Workers::threads_for(const Work& work) const {
  if (concurrency == 1) return 1;
  return in_standard_float_mode([&] {
    const double most =
        std::min({work.cycles() / least_share_cycles, real(work.rows) * real(work.panels), real(concurrency)});
    return std::max(static_cast<int>(most), 1);
  });
}

Division::Division(const Work& work, int most_tasks) : work_(work) {
  double least = work.cycles();
  const auto consider = [&](Index rows, Index panels) {
    rows = std::clamp<Index>(work.rows, 1, rows);
    panels = std::min(work.panels, panels);
    const double cycles = work.cycles(ceil_div(work.rows, rows), ceil_div(work.panels, panels));
    if (cycles >= least) return;
    least = cycles;
    row_cuts_ = static_cast<int>(rows);
    panel_cuts_ = static_cast<int>(panels);
  };
  // Rows come first and so win ties. A thread then finds in its cache what it wrote in the layer before.
  for (Index fewer = 1; fewer * fewer <= most_tasks && fewer <= std::min(work.rows, work.panels); ++fewer) {
    consider(most_tasks / fewer, fewer);
    consider(fewer, most_tasks / fewer);
  }
}

Share Division::share(int task) const {
  if (task >= tasks()) return {};
  return {.rows = share_of(work_.rows, {.index = task / panel_cuts_, .count = row_cuts_}),
          .panels = share_of(work_.panels, {.index = task % panel_cuts_, .count = panel_cuts_})};
}

Leftovers::Leftovers(const Work& work, const Division& division) : division_(division) {
  const Share share = division.share(0);
  const double cycles = work.cycles(share.rows.size(), share.panels.size());
  // Each leftover pays again for all of the side that is not cut.
  constexpr Index leftovers = std::ssize(cuts) - 2;
  const auto overhead = [&](Index units, double again) { return units >= leftovers ? leftovers * again : cycles; };
  const double by_rows = overhead(ceil_div(share.rows.size(), work.tile_rows), work.cycles(0, share.panels.size()));
  const double by_panels = overhead(share.panels.size(), work.cycles(share.rows.size(), 0));
  if (by_panels < by_rows) {
    side_ = &Share::panels;
  } else {
    unit_ = work.tile_rows;
  }
  if (cycles >= least_cut_share_cycles && std::min(by_rows, by_panels) <= most_cutting_overhead * cycles) {
    owners_ = std::min(division.tasks(), most_owners);
  }
}

Share Leftovers::between_cuts(int owner, std::size_t first) const {
  Share share = division_.share(owner);
  const Range whole = share.*side_;
  const Index units = ceil_div(whole.size(), unit_);
  const auto cut = [&](std::size_t number) {
    return std::min(whole.begin + units * cuts[number] / cuts.back() * unit_, whole.end);
  };
  share.*side_ = {cut(first), cut(first + 1)};
  return share;
}

void share_out(const Work& work, const Workers& workers, FunctionRef<void(int, const Share&)> body) {
  const auto run = [&](int task, const Share& share) {
    if (!share.is_empty()) in_standard_float_mode([&] { body(task, share); });
  };
  require_part(workers.part);
  const int tasks = workers.concurrency > 1 ? workers.threads_for(work) : workers.part.count;
  if (tasks == 1) {
    run(0, {.rows = {0, work.rows}, .panels = {0, work.panels}});
    return;
  }
  // Costs are floats too. The executor alone runs in the caller's mode.
  const Division division = in_standard_float_mode([&] { return Division(work, tasks); });
  if (workers.executor == nullptr || division.tasks() == 1) {
    run(0, division.share(workers.part.index));
    return;
  }
  Leftovers leftovers = in_standard_float_mode([&] { return Leftovers(work, division); });
  workers.executor->parallel_for(
      division.tasks(), [&](int task) { leftovers.work(task, [&](const Share& share) { run(task, share); }); });
}

}  // namespace qkiln::engine
