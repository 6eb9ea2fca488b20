// Quantizes an image, runs it through MobileNetV2's 52 convolutions and dequantizes the result, on every backend.

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <set>

#include "problems/mobilenet_v2.h"
#include "problems/timing.h"
#include "problems/workload.h"
#include "qkiln/qkiln.hpp"

namespace qkiln::tools {
namespace {

constexpr Affine activations{.scale = 1.0F / 64, .zero_point = 128};

/// Seeded layers whose outputs keep the spread of their inputs, so that the signal neither fades nor saturates.
std::vector<ConvolutionProblem> make_model(Random& random) {
  std::vector<ConvolutionProblem> model;
  for (const ListRow& row : mobilenet_v2_layers()) {
    ConvolutionProblem& layer = model.emplace_back(make_layer(std::get<LayerShape>(row.shape), random));
    const std::int64_t products = layer.weights.count() / layer.weights_desc.out_channels;
    constexpr double weight_deviation = 40;
    std::ranges::fill(layer.values.multipliers, static_cast<float>(1 / (weight_deviation * std::sqrt(products))));
    layer.values.scalars = {.src_zero_point = activations.zero_point, .dst_zero_point = activations.zero_point};
  }
  return model;
}

/// The model, planned on one engine, from an f32 NCHW image to f32 NCHW features.
class Network {
 public:
  Network(const std::vector<ConvolutionProblem>& model, const Engine& engine)
      : quantize_(MemoryDesc(image_dims, DataType::f32, "nchw"), MemoryDesc(image_dims, DataType::u8, "nhwc"),
                  {.dst_scales = Axes::per_tensor(), .dst_zero_points = Axes::per_tensor()}, engine),
        quantize_scales_(quantize_,
                         {.dst_scales = {&activations.scale, 1}, .dst_zero_points = {&activations.zero_point, 1}}),
        dequantize_(MemoryDesc(feature_dims, DataType::u8, "nhwc"), MemoryDesc(feature_dims, DataType::f32, "nchw"),
                    {.src_scales = Axes::per_tensor(), .src_zero_points = Axes::per_tensor()}, engine),
        dequantize_scales_(dequantize_,
                           {.src_scales = {&activations.scale, 1}, .src_zero_points = {&activations.zero_point, 1}}) {
    for (const ConvolutionProblem& layer : model) {
      const Convolution convolution(PackedWeights(layer.weights_desc, layer.weights.bytes, layer.hint(), engine),
                                    layer.desc);
      layers_.push_back({.convolution = convolution, .quantization = Quantization(convolution, layer.values.view())});
      input_.resize(std::max({input_.size(), convolution.src_bytes(), convolution.dst_bytes()}));
      scratch_.resize(std::max(scratch_.size(), convolution.scratch_bytes()));
    }
    output_.resize(input_.size());
  }

  void run(const Tensor& image, Tensor& features) {
    quantize_.run({.src = image.bytes, .dst = input_}, quantize_scales_);
    for (const auto& [convolution, quantization] : layers_) {
      convolution.run({.src = input_, .dst = output_, .scratch = scratch_}, quantization);
      input_.swap(output_);
    }
    dequantize_.run({.src = input_, .dst = features.bytes}, dequantize_scales_);
  }

  static inline const Dims image_dims{1, 3, 224, 224};
  static inline const Dims feature_dims{1, 1280, 7, 7};

 private:
  struct Layer {
    Convolution convolution;
    Quantization quantization;
  };

  Reorder quantize_;
  ReorderScales quantize_scales_;
  Reorder dequantize_;
  ReorderScales dequantize_scales_;
  std::vector<Layer> layers_;
  Bytes input_;
  Bytes output_;
  Bytes scratch_;
};

template <class... Cells>
void print_row(std::string_view backend, const Cells&... cells) {
  std::cout << std::left << std::setw(12) << backend << std::right << std::fixed << std::setprecision(2);
  ((std::cout << std::setw(11) << cells), ...) << '\n' << std::flush;
}

/// Returns whether every backend gave portable's bits.
bool run_demo() {
  const Engine chosen;
  Random random(1);
  const auto model = make_model(random);
  const Tensor image = random.reals(DataType::f32, Network::image_dims, {.lowest = -1, .highest = 1});
  std::cout << "A 224x224 f32 image through MobileNetV2's " << model.size()
            << " int8 convolutions, with seeded weights,\non one thread of " << chosen.cpu_name() << "\n\n";
  print_row("", "time", "equals", "cache", "cache", "cache", "cache");
  print_row("backend", "(ms)", "portable", "hits", "misses", "evictions", "bytes");

  Tensor reference;
  bool all_equal = true;
  for (const Isa isa : chosen.available_isas()) {
    const Engine engine({.max_isa = isa});
    Network network(model, engine);
    Tensor features = Tensor::filled(DataType::f32, Network::feature_dims);
    const Timing timing = time_calls([&] { network.run(image, features); }, std::chrono::milliseconds(300));
    if (isa == Isa::portable) reference = features;
    const bool equal = features.bytes == reference.bytes;
    all_equal = all_equal && equal;
    const CacheStats cache = engine.cache_stats();
    print_row(to_string(isa), timing.best.count() / 1000, equal ? "yes" : "NO", cache.hits, cache.misses,
              cache.evictions, cache.bytes);
  }

  const auto values = reference.to_vector<float>();
  std::cout << "\nThe output holds " << values.size() << " features with "
            << std::set(values.begin(), values.end()).size() << " distinct values.\n"
            << "Programs on this machine use " << to_string(chosen.isa()) << ": " << chosen.isa_reason() << '\n';
  return all_equal;
}

}  // namespace
}  // namespace qkiln::tools

int main() {
  try {
    return qkiln::tools::run_demo() ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << "qkiln-demo: " << error.what() << '\n';
    return 2;
  }
}
