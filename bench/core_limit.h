#pragma once

#include "qkiln/engine.h"

namespace qkiln::bench {

/// Multiply-adds a second when one core does nothing but this backend's exact dot product, on registers.
/// The processor must be able to run the backend.
double measure_core_limit(Isa isa);

}  // namespace qkiln::bench
