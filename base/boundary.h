#pragma once

#include <exception>
#include <new>
#include <stdexcept>

#include "base/float_mode.h"
#include "qkiln/error.h"

namespace qkiln {

/// Runs the body of a public function: in the standard float mode, and with every exception turned into an `Error`.
template <class Body>
auto at_boundary(const Body& body) {
  try {
    return in_standard_float_mode(body);
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw Error(Status::out_of_memory, "out of memory");
  } catch (const std::length_error&) {
    throw Error(Status::out_of_memory, "out of memory");
  } catch (const std::exception& exception) {
    throw Error(Status::internal, exception.what());
  }
}

}  // namespace qkiln
