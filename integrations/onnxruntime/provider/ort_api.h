#pragma once

// The plug-in does not link ONNX Runtime: it is handed the API when it is loaded.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <exception>

#include "qkiln/error.h"

namespace qkiln::ort {

inline constexpr const char* provider_name = "QkilnExecutionProvider";

/// Runs the body of a callback, which no exception may leave.
template <class Body>
OrtStatus* guarded(const Body& body) noexcept {
  const auto failure = [](OrtErrorCode code, const char* message) { return Ort::GetApi().CreateStatus(code, message); };
  try {
    body();
    return nullptr;
  } catch (const Ort::Exception& error) {
    return failure(error.GetOrtErrorCode(), error.what());
  } catch (const Error& error) {
    return failure(error.status() == Status::invalid_argument ? ORT_INVALID_ARGUMENT : ORT_FAIL, error.what());
  } catch (const std::exception& error) {
    return failure(ORT_FAIL, error.what());
  }
}

}  // namespace qkiln::ort
