#pragma once

#include <exception>
#include <new>
#include <stdexcept>

#include "base/float_mode.h"
#include "base/text.h"

namespace qkiln {

/// Runs the body of a public function: in the standard float mode, and with every exception turned into an `Error`.
template <class Body>
auto at_boundary(const Body& body) {
  try {
    return in_standard_float_mode(body);
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    fail_for_lack_of_memory();
  } catch (const std::length_error&) {
    fail_for_lack_of_memory();
  } catch (const std::exception& exception) {
    fail(Status::internal, {exception.what()});
  }
}

}  // namespace qkiln
