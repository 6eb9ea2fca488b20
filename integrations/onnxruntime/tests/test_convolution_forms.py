"""Transposed convolutions, residuals, and convolutions whose result is not simply quantized."""

from dataclasses import replace

import numpy as np
import pytest

from models import F32, S8, U8, Model
from test_elementwise import TYPES, batch_normalization, centred, quantize

SHAPE = [2, 4, 5, 6]
WEIGHTS = (4, 4, 3, 3)
PADDED = {"pads": [1] * 4}

TRANSPOSED = [
    (SHAPE, (4, 7, 2, 2), 1, {"strides": [2, 2]}),
    (SHAPE, (4, 3, 3, 3), 1, {"strides": [2, 3], "pads": [1, 0, 1, 2], "output_padding": [1, 2], "group": 2}),
    (SHAPE, (4, 1, 4, 4), 0, {"strides": [2, 2], "dilations": [1, 2], "group": 4}),
    (SHAPE, (4, 5, 3, 3), None, {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
    (SHAPE, (4, 5, 3, 3), None, {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
    (SHAPE, (4, 5, 3, 3), None, {"strides": [3, 2], "output_shape": [16, 12]}),
    ([1, 4, 9], (4, 5, 2), 1, {"strides": [4]}),
    ([1, 4, 2, 3, 3], (4, 5, 2, 3, 1), 1, {"strides": [2, 1, 2]}),
]


@TYPES
@pytest.mark.parametrize(("shape", "weights", "axis", "attributes"), TRANSPOSED, ids=str)
def test_conv_transpose(harness, dtype, shape, weights, axis, attributes):
    model = Model()
    x, stored = centred(model, shape, dtype), model.weights(weights, U8 if axis is None else S8, axis, 0.002)
    bias = model.constant(model.values([weights[1] * attributes.get("group", 1)], F32) / 4, F32)
    y = model.node("ConvTranspose", model.dequantize(x), model.dequantize(stored, axis=axis or 0), bias, **attributes)
    harness.check_near(model.output(quantize(model, model.node("Relu", y), dtype, 0.02)))


@TYPES
@pytest.mark.parametrize("swap", [False, True])
@pytest.mark.parametrize("other_shape", [SHAPE, [4, 1, 1]], ids=str)
def test_residual_joins_the_convolution_with_the_same_bits(harness, dtype, swap, other_shape):
    model = Model()
    y = model.conv(centred(model, SHAPE, dtype), WEIGHTS, scale=0.03, zero_point=97 if dtype == U8 else -31, **PADDED)
    operands = [y, centred(model, other_shape, dtype, 0.01)][:: -1 if swap else 1]
    total = quantize(model, model.node("Add", *map(model.dequantize, operands)), dtype, 0.1)
    clipped = model.node("Clip", total.name, model.constant(total.zero_point - 20, dtype))
    assert harness.check(model.output(clipped)).operations == 1


def float_conv(model, x):
    return model.float_conv(x, WEIGHTS, **PADDED)


def with_bias(model, x, change):
    weights = model.weights(WEIGHTS, axis=0)
    operands = (model.dequantize(each, axis=0) for each in change(weights, model.bias(4, x, weights)))
    return model.quantize(model.node("Conv", model.dequantize(x), *operands))


def with_dead_channels(model, weights, bias):
    """The quantizer gives a channel without weights a tiny scale, and then a bias near the end of s32."""
    scales = weights.scale * np.array([1, 1e-6, 0, -1])
    stored = model.constant([900, 2**31 - 5, 0, -4000], np.int32)
    return replace(weights, scale=scales), replace(bias, name=stored, scale=F32(0.047) * F32(scales))


def matmul_with_bias(model, x):
    product = model.node("MatMul", model.dequantize(x), model.dequantize(model.weights((6, 9), axis=1), axis=1))
    return model.node("Add", product, model.constant(model.values([9], F32), F32))


ENDINGS = {
    "f32": float_conv,
    "f32 and quantized": lambda m, x: (y := float_conv(m, x), m.quantize(y)),
    "BatchNormalization": lambda m, x: m.quantize(m.node("Relu", batch_normalization(m, float_conv(m, x), 4))),
    "BatchNormalization to f32": lambda m, x: batch_normalization(m, float_conv(m, x), 4),
    "residual": lambda m, x: m.quantize(m.node("Relu", m.node("Add", m.dequantize(x), float_conv(m, x)))),
    "two convolutions": lambda m, x: m.quantize(m.node("Add", float_conv(m, x), float_conv(m, x))),
    "bias of its own scale": lambda m, x: with_bias(m, x, lambda w, b: (w, replace(b, scale=b.scale * 1.5))),
    "dead channels": lambda m, x: with_bias(m, x, lambda w, b: with_dead_channels(m, w, b)),
    "MatMul and a bias": matmul_with_bias,
}


@TYPES
@pytest.mark.parametrize("name", ENDINGS)
def test_sums_in_integers_however_the_result_ends(harness, dtype, name):
    model = Model()
    results = ENDINGS[name](model, centred(model, SHAPE, dtype))
    harness.check_near(model.output(*(results if isinstance(results, tuple) else [results])))


def test_sum_in_a_later_partition_than_its_convolution(harness):
    model = Model()
    x = centred(model, SHAPE, U8)
    outside = replace(x, name=model.node("BitwiseNot", model.conv(x, WEIGHTS, **PADDED).name))
    model.output(model.quantize(model.node("Add", float_conv(model, x), model.dequantize(outside)), scale=0.1))
    outcome = harness.run(model.proto(), model.feeds())
    assert (outcome.partitions, outcome.others) == (2, ["BitwiseNot"])
