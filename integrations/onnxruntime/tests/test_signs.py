"""Between its inputs and outputs, the plug-in holds s8 tensors as u8. That must change no result."""

import re
from dataclasses import replace

import numpy as np
import pytest

from conftest import assert_same
from models import F32, S8, U8, Model, Tensor

SHAPE = [2, 12, 96, 96]
WEIGHTS = (12, 12, 1, 1)
CONTRIB = {"domain": "com.microsoft"}
# With these, a sum rounds otherwise in s8 than in u8. The scales of the results below are chosen likewise.
AWKWARD_SCALES = (0.02, 0.03, 0.04)


def quantize(model, real, scale=0.04):
    return model.quantize(real, S8, scale, -7)


def qdq(op, *inputs, scale=0.04, **attributes):
    return lambda model, x, _: quantize(model, model.node(op, model.dequantize(x), *inputs, **attributes), scale)


def binary(op):
    return lambda model, x, y: quantize(model, model.node(op, model.dequantize(x), model.dequantize(y)))


def qlinear(op, operands, scale=0.04, **attributes):
    def build(model, *tensors):
        result = Tensor("", S8, scale, -7)
        inputs = [each for tensor in tensors[:operands] for each in model.operands(tensor)]
        return replace(result, name=model.node(op, *inputs, *model.affine(result), **attributes, **CONTRIB))

    return build


def with_constant(op, value):
    return lambda model, x, _: quantize(model, model.node(op, model.dequantize(x), model.constant(value, F32)))


def clipped(build):
    def with_clip(model, x, y):
        result = build(model, x, y)
        return replace(result, name=model.node("Clip", result.name, model.constant(-40, S8), model.constant(30, S8)))

    return with_clip


def convolution(model, x, _):
    return model.conv(x, (12, 1, 3, 3), 0.02, -3, group=12, pads=[1] * 4)


def residual(model, x, y):
    return binary("Add")(model, convolution(model, x, y), y)


def residual_in_floats(model, x, y):
    return quantize(model, model.node("Add", model.float_conv(x, WEIGHTS), model.dequantize(y)))


def activated_convolution(model, x, y):
    return qdq("Tanh", scale=0.01)(model, convolution(model, x, y), y)


def sum_with_constant(model, x, _):
    return binary("Add")(model, x, model.weights(SHAPE[1:], scale=0.01))


def product_of_activations(model, x, y):
    return quantize(model, model.node("MatMul", model.dequantize(x), model.dequantize(y)), 0.3)


def without_zero_point(model, x, _):
    real = model.node("DequantizeLinear", x.name, model.constant(0.02, F32))
    return quantize(model, model.node("Sigmoid", real), 0.008)


def constant_pad(model, x, _):
    return replace(x, name=model.node("Pad", x.name, [0, 1, 2, 0, 0, 0, 1, 3], model.constant(-100, S8)))


def halves_exchanged(model, x, _):
    halves = model.node("Split", x.name, [5, 7], outputs=2, axis=1)
    return replace(x, name=model.node("Concat", *halves[::-1], axis=1))


def concatenation(model, x, y):
    return quantize(model, model.node("Concat", model.dequantize(x), model.dequantize(y), axis=1))


def layer_normalization(model, x, _):
    gains = model.constant(np.linspace(0.5, 2, SHAPE[-1]), F32)
    return quantize(model, model.node("LayerNormalization", model.dequantize(x), gains), 0.017)


PER_CHANNEL = np.linspace(0.3, 1.5, 12).reshape(12, 1, 1)
WINDOW = {"kernel_shape": [2, 3]}
OPERATIONS = {
    "convolution": convolution,
    "clipped convolution": clipped(convolution),
    "activated convolution": activated_convolution,
    "residual": clipped(residual),
    "residual in floats": residual_in_floats,
    "product of activations": product_of_activations,
    "Add": clipped(binary("Add")),
    "Sub": binary("Sub"),
    "Mul": binary("Mul"),
    "QLinearAdd": qlinear("QLinearAdd", 2),
    "QLinearMul": qlinear("QLinearMul", 2, scale=0.036),
    "sum with a constant": sum_with_constant,
    "PRelu": clipped(with_constant("PRelu", PER_CHANNEL)),
    "Max by channel": with_constant("Max", -PER_CHANNEL),
    "Tanh": qdq("Tanh", scale=0.01),
    "no zero point": without_zero_point,
    "MaxPool": qdq("MaxPool", **WINDOW),
    "AveragePool": qdq("AveragePool", scale=0.02, **WINDOW),
    "QLinearAveragePool": qlinear("QLinearAveragePool", 1, **WINDOW),
    "ReduceMean": qdq("ReduceMean", [3], scale=0.01),
    "ReduceMax": qdq("ReduceMax", [0]),
    "Softmax": qdq("Softmax", scale=0.001),
    "LayerNormalization": layer_normalization,
    "nearest Resize": qdq("Resize", "", "", [2, 12, 130, 107]),
    "linear Resize": qdq("Resize", "", "", [2, 12, 160, 120], scale=0.02, mode="linear"),
    "Pad": constant_pad,
    "Split and Concat": halves_exchanged,
    "rescaling Concat": concatenation,
    "Transpose": qdq("Transpose", perm=[0, 2, 1, 3]),
}


def between_convolutions(build):
    """Returns the model, whose one output is in f32, and the s8 tensors around the operation."""
    model = Model()
    source = quantize(model, model.raw_input(SHAPE, F32), 0.07)
    x, y = (model.conv(source, WEIGHTS, scale, point) for scale, point in zip(AWKWARD_SCALES, (11, -23), strict=False))
    result = build(model, x, y)
    return model.output(model.dequantize(result)), (x, y, result)


@pytest.mark.parametrize("build", OPERATIONS.values(), ids=OPERATIONS)
def test_result_is_that_of_signed_tensors(harness, build):
    """Outputs keep their type, so any of them hold the operation's tensors to s8."""
    model, tensors = between_convolutions(build)
    feeds = model.feeds()
    [hidden] = harness.open(model).run(None, feeds)
    assert np.unique(hidden).size > 15, "saturated results would hide a fault"
    for exposed in (*([tensor] for tensor in tensors), tensors):
        outputs = harness.open(between_convolutions(build)[0].output(*exposed)).run(None, feeds)
        assert_same(outputs[:1], [hidden])
        assert {output.dtype for output in outputs[1:]} == {np.dtype(S8)}


def test_signed_network_takes_the_steps_of_an_unsigned_one(harness):
    def steps(dtype):
        model, offset = Model(), 128 if dtype == U8 else 0
        x = model.quantize(model.raw_input(SHAPE, F32), dtype, AWKWARD_SCALES[1], offset - 51)
        y = model.conv(x, WEIGHTS, AWKWARD_SCALES[0], offset + 11)
        y = model.quantize(model.node("Add", *map(model.dequantize, (y, x))), dtype, AWKWARD_SCALES[2], offset + 13)
        return harness.steps(model.output(model.dequantize(model.in_floats("AveragePool", y, **WINDOW))))

    assert steps(S8) == steps(U8)


def test_only_the_first_convolution_of_a_signed_model_reads_signed_bytes(harness, capfd, monkeypatch):
    monkeypatch.setenv("QKILN_VERBOSE", "1")
    model = Model()
    x = model.input(SHAPE, S8)
    for _ in range(3):
        x = model.conv(x, WEIGHTS, 0.02, -3)
    harness.open(model.output(x)).run(None, model.feeds())
    types = re.findall(r"convolution (\w+) \S+ to (\w+)", capfd.readouterr().err)
    assert types == [("s8", "u8"), ("u8", "u8"), ("u8", "s8")]


def test_zero_point_that_is_an_input_keeps_its_tensor_signed(harness):
    model = Model()
    scale, zero_point = model.constant(0.07, F32), model.raw_input([], S8)
    stored = model.node("QuantizeLinear", model.raw_input(SHAPE, F32), scale, zero_point)
    moved = model.node("Transpose", stored, perm=[0, 2, 3, 1])
    harness.check(model.output(model.dequantize(Tensor(moved, S8, 0.07, 5))), optimize=False)
