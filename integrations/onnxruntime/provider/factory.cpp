// The two functions that ONNX Runtime looks for in a plug-in, and the factory that they make.

#include <memory>
#include <span>
#include <sstream>

#include "provider/ort_api.h"
#include "provider/provider.h"
#include "qkiln/engine.h"

namespace qkiln::ort {
namespace {

struct Factory : OrtEpFactory {
  Release release{};
};

Release release_of(const OrtApiBase& base) {
  Release release{};
  char dot = 0;
  std::istringstream(base.GetVersionString()) >> release[0] >> dot >> release[1] >> dot >> release[2];
  return release;
}

/// The provider works in ordinary memory and has no streams, but ONNX Runtime calls these callbacks all the same.
void offer_no_devices_of_its_own(OrtEpFactory& factory) {
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** allocator) noexcept -> OrtStatus* {
    *allocator = nullptr;
    return nullptr;
  };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
    *transfer = nullptr;
    return nullptr;
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  factory.CreateSyncStreamForDevice = [](OrtEpFactory*, const OrtMemoryDevice*, const OrtKeyValuePairs*,
                                         OrtSyncStreamImpl** stream) noexcept -> OrtStatus* {
    *stream = nullptr;
    return nullptr;
  };
}

OrtStatus* choose_the_processor(OrtEpFactory* factory, const OrtHardwareDevice* const* devices, std::size_t count,
                                OrtEpDevice** chosen, std::size_t room, std::size_t* chosen_count) noexcept {
  return guarded([&] {
    *chosen_count = 0;
    for (const OrtHardwareDevice* device : std::span(devices, count)) {
      if (room == 0 || Ort::ConstHardwareDevice(device).Type() != OrtHardwareDeviceType_CPU) continue;
      Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(factory, device, nullptr, nullptr, chosen));
      *chosen_count = 1;
      return;
    }
  });
}

std::unique_ptr<Factory> make_factory(const OrtApiBase& base) {
  auto factory = std::make_unique<Factory>();
  factory->release = release_of(base);
  factory->ort_version_supported = ORT_API_VERSION;
  factory->GetName = [](const OrtEpFactory*) noexcept { return provider_name; };
  factory->GetVendor = [](const OrtEpFactory*) noexcept { return "qkiln"; };
  factory->GetVendorId = [](const OrtEpFactory*) noexcept { return std::uint32_t{0}; };
  factory->GetVersion = [](const OrtEpFactory*) noexcept { return version().data(); };
  factory->GetSupportedDevices = choose_the_processor;
  factory->CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*,
                         std::size_t, const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** ep) noexcept {
    return guarded(
        [&] { *ep = std::make_unique<Provider>(options, logger, static_cast<Factory*>(self)->release).release(); });
  };
  factory->ReleaseEp = [](OrtEpFactory*, OrtEp* ep) noexcept { delete static_cast<Provider*>(ep); };
  offer_no_devices_of_its_own(*factory);
  return factory;
}

}  // namespace
}  // namespace qkiln::ort

extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(const char* /*registered_name*/,
                                                                       const OrtApiBase* base,
                                                                       const OrtLogger* /*logger*/,
                                                                       OrtEpFactory** factories, std::size_t room,
                                                                       std::size_t* count) noexcept {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "qkiln's plug-in was built for a newer ONNX Runtime than this one");
  }
  Ort::InitApi(api);
  return qkiln::ort::guarded([&] {
    if (room == 0) throw Ort::Exception("qkiln's plug-in needs room for one factory", ORT_INVALID_ARGUMENT);
    factories[0] = qkiln::ort::make_factory(*base).release();
    *count = 1;
  });
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) noexcept {
  delete static_cast<qkiln::ort::Factory*>(factory);
  return nullptr;
}
