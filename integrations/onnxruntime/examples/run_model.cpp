// Runs a model that has one f32 input and one f32 output on qkiln's plug-in, and prints the output for an input of
// ones.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <exception>
#include <filesystem>
#include <iostream>
#include <span>
#include <string>
#include <vector>

namespace {

Ort::Session open_session(Ort::Env& env, const char* plugin, const char* model) {
  env.RegisterExecutionProviderLibrary("qkiln", std::filesystem::absolute(plugin));
  std::vector<Ort::ConstEpDevice> devices = env.GetEpDevices();
  std::erase_if(devices,
                [](Ort::ConstEpDevice device) { return std::string(device.EpName()) != "QkilnExecutionProvider"; });

  Ort::SessionOptions options;
  options.AppendExecutionProvider_V2(env, devices, Ort::KeyValuePairs());
  return {env, model, options};
}

void run_on_ones(Ort::Session& session) {
  std::vector<std::int64_t> shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  std::ranges::replace(shape, -1, 1);
  Ort::Value input = Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size());
  std::fill_n(input.GetTensorMutableData<float>(), input.GetTensorTypeAndShapeInfo().GetElementCount(), 1.0F);

  Ort::IoBinding binding(session);
  binding.BindInput(session.GetInputNames().at(0).c_str(), input);
  binding.BindOutput(session.GetOutputNames().at(0).c_str(), input.GetTensorMemoryInfo());
  session.Run(Ort::RunOptions(), binding);

  const std::vector<Ort::Value> outputs = binding.GetOutputValues();
  const Ort::TensorTypeAndShapeInfo info = outputs[0].GetTensorTypeAndShapeInfo();
  if (info.GetElementType() != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) throw std::runtime_error("the output is not f32");
  for (const float value : std::span(outputs[0].GetTensorData<float>(), info.GetElementCount())) {
    std::cout << value << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: " << argv[0] << " libqkiln_onnxruntime.so MODEL.onnx\n";
    return 2;
  }
  try {
    Ort::Env env(ORT_LOGGING_LEVEL_INFO);  // At this level the log says what qkiln takes.
    Ort::Session session = open_session(env, argv[1], argv[2]);
    run_on_ones(session);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
