"""Builds small quantized models with seeded, full-range values."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

U8, S8, F32 = np.uint8, np.int8, np.float32


@dataclass(frozen=True)
class Tensor:
    """A quantized tensor of a model."""

    name: str
    dtype: type
    scale: float
    zero_point: int


class Model:
    def __init__(self, opset=21):
        self.opset = opset
        self.random = np.random.default_rng(7)
        self.nodes, self.constants, self.inputs, self.outputs = [], [], [], []
        self.shapes = {}

    def values(self, shape, dtype):
        if dtype == F32:
            return self.random.normal(0, 4, shape).astype(F32)
        return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def feeds(self, **sizes):
        """Random inputs. `sizes` gives the symbolic ones."""
        return {
            name: self.values([sizes.get(size, size) for size in shape], dtype)
            for name, (shape, dtype) in self.shapes.items()
        }

    def raw_input(self, shape, dtype):
        name = f"input{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape))
        self.shapes[name] = shape, dtype
        return name

    def input(self, shape, dtype=U8, scale=0.047, zero_point=11):
        return Tensor(self.raw_input(shape, dtype), dtype, scale, zero_point)

    def constant(self, value, dtype):
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, op, *inputs, outputs=1, **attributes):
        """A list among the inputs becomes a constant of 64-bit integers."""
        inputs = [self.constant(each, np.int64) if isinstance(each, list) else each for each in inputs]
        names = [f"{op}{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def affine(self, tensor):
        return self.constant(tensor.scale, F32), self.constant(tensor.zero_point, tensor.dtype)

    def operands(self, tensor):
        return tensor.name, *self.affine(tensor)

    def dequantize(self, tensor, **attributes):
        return self.node("DequantizeLinear", *self.operands(tensor), **attributes)

    def quantize(self, real, dtype=U8, scale=0.061, zero_point=97, **attributes):
        affine = self.constant(scale, F32), self.constant(zero_point, dtype)
        return Tensor(self.node("QuantizeLinear", real, *affine, **attributes), dtype, scale, zero_point)

    def quantize_like(self, real, tensor):
        return self.quantize(real, tensor.dtype, tensor.scale, tensor.zero_point)

    def in_floats(self, op, tensor, *inputs, **attributes):
        """The operator between a DequantizeLinear and a QuantizeLinear of the same scale."""
        return self.quantize_like(self.node(op, self.dequantize(tensor), *inputs, **attributes), tensor)

    def weights(self, shape, dtype=S8, axis=None, scale=None):
        """The scale keeps most sums inside 8 bits. With `axis`, it varies."""
        channels = shape[axis or 0]
        scale = scale or 0.006 / np.sqrt(np.prod(shape) / channels)
        zero_point = 0 if dtype == S8 else 131
        if axis is not None:
            scale, zero_point = scale * (1 + np.arange(channels) % 5 / 4), np.full(channels, zero_point)
        return Tensor(self.constant(self.values(shape, dtype), dtype), dtype, scale, zero_point)

    def bias(self, channels, x, weights):
        scale = F32(x.scale) * np.asarray(weights.scale, F32)
        values = self.constant(self.random.integers(-5000, 5000, channels), np.int32)
        return Tensor(values, np.int32, scale, np.zeros(scale.shape))

    def float_conv(self, x, shape, weights=None, **attributes):
        """DequantizeLinear and Conv. The caller quantizes the result."""
        weights = weights or self.weights(shape, axis=0)
        operands = [self.dequantize(each, axis=0) for each in (weights, self.bias(shape[0], x, weights))]
        return self.node("Conv", self.dequantize(x), *operands, **attributes)

    def conv(self, x, shape, scale=0.061, zero_point=97, weights=None, **attributes):
        """QLinearConv."""
        weights = weights or self.weights(shape, axis=0)
        y = Tensor("", x.dtype, scale, zero_point)
        operands = *self.operands(x), *self.operands(weights), *self.affine(y), self.bias(shape[0], x, weights).name
        return Tensor(self.node("QLinearConv", *operands, **attributes), x.dtype, scale, zero_point)

    def output(self, *values):
        self.outputs += [onnx.ValueInfoProto(name=getattr(value, "name", value)) for value in values]
        return self

    def proto(self):
        graph = helper.make_graph(self.nodes, "test", self.inputs, self.outputs, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def shuffle_unit(model, x, channels, size, branch_scale):
    """ShuffleNet V2's basic unit, as ONNX Runtime's quantizer writes it."""
    half = channels // 2
    names = model.node("Split", x.name, [half, half], outputs=2, axis=1)
    kept, branch = (Tensor(name, x.dtype, x.scale, x.zero_point) for name in names)
    branch = model.conv(branch, (half, 1, 3, 3), group=half, pads=[1] * 4)
    branch = model.conv(branch, (half, half, 1, 1), scale=branch_scale, zero_point=x.zero_point)
    joined = model.node("Concat", model.dequantize(kept), model.dequantize(branch), axis=1)
    y = model.quantize(joined, x.dtype, max(x.scale, branch_scale), x.zero_point)
    y = model.in_floats("Reshape", y, [0, 2, half, size, size])
    y = model.in_floats("Transpose", y, perm=[0, 2, 1, 3, 4])
    return model.in_floats("Reshape", y, [0, -1, size, size])


def residual_network(model):
    """Floats to floats through most kinds of step, for any batch and image size."""
    x = model.quantize(model.raw_input(["n", 3, "h", "w"], F32))
    x = model.conv(x, (24, 3, 3, 3), auto_pad="SAME_UPPER", strides=[2, 2])
    x = model.in_floats("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)
    y = model.conv(model.conv(x, (24, 1, 3, 3), group=24, pads=[1] * 4), (24, 24, 1, 1))
    y = model.quantize(model.node("Add", model.dequantize(x), model.dequantize(y)), scale=0.11)
    return model.output(model.dequantize(y), model.in_floats("GlobalAveragePool", y))
