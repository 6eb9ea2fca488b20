#pragma once

#include <benchmark/benchmark.h>

#include <span>

#include "files/shape_list.h"
#include "qkiln/engine.h"

namespace qkiln::bench {

/// Packs the weights of layers or products into memory that the process has not touched, as when a model is opened.
/// Counts the time against a copy into such memory, and the memory against the weights' size and the packed size.
void measure_packing(benchmark::State& state, std::span<const tools::ListRow> rows, const Engine& engine);

}  // namespace qkiln::bench
