#include "provider/graph_reader.h"

#include <utility>

namespace qkiln::ort {
namespace {

std::optional<DataType> data_type_of(ONNXTensorElementDataType type) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:
      return DataType::f32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32:
      return DataType::s32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8:
      return DataType::s8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8:
      return DataType::u8;
    default:
      return std::nullopt;
  }
}

Value read_value(const Ort::ConstValueInfo& info) {
  Value value{.name = info.GetName()};
  const OrtTypeInfo* type_info = nullptr;
  if (!Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(info, &type_info)).IsOK() || type_info == nullptr) return value;
  if (Ort::ConstTypeInfo(type_info).GetONNXType() != ONNX_TYPE_TENSOR) return value;
  const Ort::ConstTensorTypeAndShapeInfo tensor = Ort::ConstTypeInfo(type_info).GetTensorTypeAndShapeInfo();
  value.type = data_type_of(tensor.GetElementType());
  if (tensor.HasShape()) value.shape = tensor.GetShape();
  value.is_int64 = tensor.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;

  if (!info.IsConstantInitializer() || (!value.type && !value.is_int64)) return value;
  Ort::ConstValue constant;
  Ort::ThrowOnError(info.GetInitializer(constant));
  read_constant(constant, value);
  return value;
}

Attribute read_attribute(const Ort::ConstOpAttr& attribute) {
  const auto scalar = [&](auto value) { return attribute.GetValue(value).IsOK() ? Attribute(value) : Attribute(); };
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT:
      return scalar(std::int64_t{});
    case ORT_OP_ATTR_FLOAT:
      return scalar(float{});
    case ORT_OP_ATTR_STRING:
      return scalar(std::string());
    case ORT_OP_ATTR_INTS: {
      Dims list;
      return attribute.GetValueArray(list).IsOK() ? Attribute(list) : Attribute();
    }
    default:
      return {};
  }
}

std::string operator_of(const Ort::ConstNode& node) {
  const std::string domain = node.GetDomain();
  const std::string type = node.GetOperatorType();
  // These two of ONNX Runtime's own differ from ONNX's only in taking more types.
  const bool is_alias = domain == "com.microsoft" && (type == "QuantizeLinear" || type == "DequantizeLinear");
  return domain.empty() || domain == "ai.onnx" || is_alias ? type : domain + "." + type;
}

}  // namespace

void read_constant(const Ort::ConstValue& tensor, Value& value) {
  const Ort::TensorTypeAndShapeInfo info = tensor.GetTensorTypeAndShapeInfo();
  const bool is_indices = info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
  if (data_type_of(info.GetElementType()) != value.type || (!value.type && !is_indices)) {
    throw Error(Status::invalid_argument,
                "the initializer '" + value.name + "' is not of the type that the model declares");
  }
  value.shape = info.GetShape();
  if (is_indices) {
    const auto* indices = tensor.GetTensorData<std::int64_t>();
    value.indices.emplace(indices, indices + info.GetElementCount());
  } else {
    value.constant.emplace(tensor.GetTensorRawData(), info.GetElementCount() * size_of(*value.type));
  }
}

std::string GraphReader::owner(NodeId id) const {
  const char* name = nullptr;
  Ort::ThrowOnError(Ort::GetApi().Node_GetEpName(originals_[id], &name));
  return name != nullptr ? name : "";
}

GraphReader::GraphReader(const Ort::ConstGraph& source) : originals_(source.GetNodes()) {
  for (const Ort::ConstNode& node : originals_) read_node(node);
  for (const TensorId id : ids_of(source.GetOutputs())) graph_.values[id].is_output = true;
}

std::vector<TensorId> GraphReader::ids_of(const std::vector<Ort::ConstValueInfo>& infos) {
  std::vector<TensorId> ids;
  for (const Ort::ConstValueInfo& info : infos) {
    if (info == nullptr) {
      ids.push_back(no_tensor);
      continue;
    }
    const auto [entry, is_new] = ids_.emplace(info.GetName(), graph_.values.size());
    if (is_new) graph_.values.push_back(read_value(info));
    ids.push_back(entry->second);
  }
  return ids;
}

void GraphReader::read_node(const Ort::ConstNode& source) {
  Node node{.name = source.GetName(),
            .op = operator_of(source),
            .version = source.GetSinceVersion(),
            .inputs = ids_of(source.GetInputs()),
            .outputs = ids_of(source.GetOutputs()),
            .captures = ids_of(source.GetImplicitInputs())};
  if (node.name.empty() && !node.outputs.empty() && node.outputs[0] != no_tensor)
    node.name = graph_.values[node.outputs[0]].name;
  for (const Ort::ConstOpAttr& attribute : source.GetAttributes()) {
    node.attributes.emplace(attribute.GetName(), read_attribute(attribute));
  }
  for (const auto* tensors : {&node.inputs, &node.captures}) {
    for (const TensorId id : *tensors) {
      if (id != no_tensor) graph_.values[id].consumers.push_back(graph_.nodes.size());
    }
  }
  for (const TensorId id : node.outputs) {
    if (id != no_tensor) graph_.values[id].producer = graph_.nodes.size();
  }
  graph_.nodes.push_back(std::move(node));
}

}  // namespace qkiln::ort
