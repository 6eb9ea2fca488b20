"""Convolutions and matrix products, and what folds into them."""

from dataclasses import replace

import numpy as np
import pytest

from models import F32, S8, U8, Model, Tensor

GEOMETRIES = {
    "pointwise": ([2, 19, 7, 5], (21, 19, 1, 1), {}),
    "stem": ([1, 3, 17, 18], (16, 3, 3, 3), {"strides": [2, 2], "pads": [0, 1, 2, 0]}),
    "depthwise": ([1, 58, 9, 8], (58, 1, 3, 3), {"group": 58, "pads": [1] * 4}),
    "multiplier": ([1, 5, 9, 8], (15, 1, 3, 2), {"group": 5, "dilations": [2, 3]}),
    "grouped": ([1, 12, 6, 6], (9, 4, 3, 3), {"group": 3, "auto_pad": "VALID"}),
    "same_upper": ([1, 4, 8, 9], (6, 4, 3, 2), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
    "same_lower": ([1, 4, 8, 9], (6, 4, 3, 2), {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
    "same_skipping": ([1, 4, 8, 9], (6, 4, 1, 1), {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
    "one_channel": ([3, 1, 8, 9], (1, 1, 3, 3), {}),
    "1d": ([2, 6, 31], (7, 6, 5), {"pads": [2, 1]}),
    "3d": ([1, 4, 5, 6, 7], (5, 4, 2, 3, 2), {"strides": [1, 2, 1]}),
}


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("form", ["qlinear", "qdq", "integer"])
def test_geometry(harness, form, geometry):
    input_shape, shape, attributes = GEOMETRIES[geometry]
    model = Model()
    x = model.input(input_shape, zero_point=120)
    if form == "qlinear":
        y = model.conv(x, shape, **attributes)
    elif form == "qdq":
        y = model.quantize(model.float_conv(x, shape, **attributes))
    else:
        weights = model.weights(shape, U8)
        zero_points = model.constant(120, U8), model.constant(131, U8)
        y = model.node("ConvInteger", x.name, weights.name, *zero_points, **attributes)
    harness.check(model.output(y))


@pytest.mark.parametrize(("src", "weights", "dst"), [(U8, U8, U8), (S8, S8, S8), (U8, S8, S8), (S8, U8, U8)])
@pytest.mark.parametrize("axis", [None, 0])
def test_types(harness, src, weights, dst, axis):
    model = Model()
    shape = (10, 8, 3, 3)
    real = model.float_conv(model.input([1, 8, 6, 6], src), shape, model.weights(shape, weights, axis), pads=[1] * 4)
    harness.check(model.output(model.quantize(real, dst)))


def test_extreme_values_do_not_saturate(harness):
    model = Model()
    x = model.input([1, 64, 2, 2], zero_point=0)
    model.output(model.node("ConvInteger", x.name, model.constant(np.full((3, 64, 1, 1), -128), S8)))
    [y] = harness.open(model).run(None, {x.name: np.full((1, 64, 2, 2), 255, U8)})
    np.testing.assert_array_equal(y, np.full((1, 3, 2, 2), 64 * 255 * -128))


def exact_float_conv(model, dtype):
    """With scales that are powers of two, ONNX Runtime is exact even where it convolves in floats."""
    shape = (6, 4, 3, 3)
    x = model.input([1, 4, 9, 9], dtype, scale=2**-4, zero_point=100 if dtype == U8 else -9)
    return model.float_conv(x, shape, model.weights(shape, scale=2**-10))


@pytest.mark.parametrize("dtype", [U8, S8])
@pytest.mark.parametrize("op", ["Relu", "Clip"])
def test_activation_inside_the_group_folds(harness, op, dtype):
    model = Model()
    bounds = [model.constant(bound, F32) for bound in (-0.7, 1.3)] if op == "Clip" else []
    real = model.node(op, exact_float_conv(model, dtype), *bounds)
    assert harness.check(model.output(model.quantize(real, dtype, 2**-4, 40))).operations == 1


def test_clip_with_attributes_folds(harness):
    model = Model(opset=10)
    x = model.conv(model.input([1, 4, 9, 9]), (6, 4, 3, 3))
    assert harness.check(model.output(model.in_floats("Clip", x, min=-1.0, max=2.5))).operations == 1


@pytest.mark.parametrize("dtype", [U8, S8])
def test_chain_of_clamps_with_a_bound_per_channel_folds(harness, dtype):
    model = Model()
    y = model.quantize(model.node("Relu", exact_float_conv(model, dtype)), dtype, 2**-5, 3)
    ceilings = replace(y, name=model.constant(np.reshape([1, 20, 40, 60, 90, 127], (1, 6, 1, 1)), dtype))
    y = model.in_floats("Relu", model.in_floats("Min", y, model.dequantize(ceilings)))
    y = model.quantize_like(model.node("Max", model.constant(0.2, F32), model.dequantize(y)), y)
    assert harness.check(model.output(y)).operations == 1


@pytest.mark.parametrize("dtype", [U8, S8])
def test_clamps_that_change_the_scale_become_a_table(harness, dtype):
    model = Model()
    y = model.conv(model.input([1, 4, 9, 9], dtype), (6, 4, 3, 3))
    y = model.in_floats("Min", y, model.constant(1.5, F32))
    y = model.quantize(model.node("Max", model.dequantize(y), model.constant(-4, F32)), dtype, 0.043, 100)
    y = model.quantize(model.node("Min", model.dequantize(y), model.constant(1, F32)), dtype, 0.057, 80)
    assert harness.check(model.output(y)).operations == 1


def test_bound_per_channel_after_a_change_of_scale(harness):
    model = Model()
    y = model.conv(model.input([1, 4, 9, 9]), (3, 4, 3, 3))
    real = model.node("Min", model.dequantize(y), model.constant([[[-1]], [[0.5]], [[2]]], F32))
    assert harness.check(model.output(model.quantize(real, scale=0.043))).operations == 2


def test_nothing_folds_into_a_result_that_is_read_elsewhere(harness):
    model = Model()
    y = model.conv(model.input([1, 4, 9, 9]), (6, 4, 3, 3))
    assert harness.check(model.output(y, model.in_floats("Relu", y))).operations == 2


@pytest.mark.parametrize(
    ("pads", "value", "operations"),
    [([0, 0, 0, 2, 0, 0, 1, 1], 0, 1), ([0, 0, 1, 1, 0, 0, 1, 1], 1.5, 2), ([0, 1, 0, 0, 0, 0, 1, 1], 0, 2)],
)
def test_pad_folds_only_if_spatial_and_zero(harness, pads, value, operations):
    model = Model()
    x = model.in_floats("Pad", model.input([1, 4, 7, 7], S8), pads, model.constant(value, F32))
    y = model.conv(x, (6, 4 + pads[1], 3, 3), strides=[2, 2], pads=[1, 0, 0, 0])
    assert harness.check(model.output(y)).operations == operations


def test_integer_pad_with_another_value_than_the_zero_point(harness):
    model = Model()
    x = model.input([1, 4, 7, 7])
    y = model.conv(replace(x, name=model.node("Pad", x.name, [1, 2, 0, 1], "", [-1, 2])), (6, 4, 3, 3))
    assert harness.check(model.output(y)).operations == 2


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("form", ["Gemm", "QGemm"])
def test_gemm(harness, form, transposed, per_channel):
    model = Model()
    x = model.input([3, 40], zero_point=120)
    weights = model.weights((17, 40) if transposed else (40, 17), axis=1 - transposed if per_channel else None)
    bias = model.bias(17, x, weights)
    if form == "Gemm":
        operands = model.dequantize(x), model.dequantize(weights, axis=1 - transposed), model.dequantize(bias, axis=0)
        y = model.quantize(model.node("Gemm", *operands, transB=transposed))
    else:
        operands = *model.operands(x), *model.operands(weights), bias.name, *model.affine(x)
        y = model.node("QGemm", *operands, transB=transposed, domain="com.microsoft")
    harness.check(model.output(y))


@pytest.mark.parametrize("shape", [[40], [5, 40], [2, 3, 40]])
@pytest.mark.parametrize("form", ["MatMul", "QLinearMatMul", "MatMulInteger"])
def test_matmul(harness, form, shape):
    model = Model()
    x, weights = model.input(shape, zero_point=120), model.weights((40, 17), axis=1)
    if form == "MatMul":
        y = model.quantize(model.node(form, model.dequantize(x), model.dequantize(weights, axis=1)))
    elif form == "QLinearMatMul":
        y = model.node(form, *model.operands(x), *model.operands(weights), *model.affine(x))
    else:
        y = model.node(form, x.name, weights.name, model.affine(x)[1], model.affine(weights)[1])
    harness.check(model.output(y))


def test_bound_per_row_does_not_fold_into_a_product(harness):
    model = Model()
    x, weights = model.input([2, 3, 40], zero_point=120), model.weights((40, 3))
    y = Tensor(model.node("QLinearMatMul", *model.operands(x), *model.operands(weights), *model.affine(x)), U8, 1, 0)
    harness.check(model.output(model.node("Min", y.name, model.constant([[100], [120], [140]], U8))))
