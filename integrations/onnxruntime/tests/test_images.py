"""Averages, resizing, normalization, and the operators that only move elements."""

import numpy as np
import pytest

import sessions
from conftest import assert_same
from models import F32, S8, U8, Model, Tensor
from test_elementwise import TYPES, centred, quantize

SHAPE = [2, 8, 6, 10]
WINDOWS = [
    {"kernel_shape": [2, 2], "strides": [2, 2]},
    {"kernel_shape": [3, 3], "pads": [1] * 4},
    {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1},
    {"kernel_shape": [3, 4], "strides": [2, 4], "ceil_mode": 1},
    {"kernel_shape": [3, 4], "strides": [2, 4], "ceil_mode": 1, "count_include_pad": 1},
    {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_LOWER"},
    {"kernel_shape": [6, 10]},
]


def channels_last(model, dtype, shape=SHAPE):
    """An input that has been through a kernel."""
    return model.in_floats("MaxPool", centred(model, shape, dtype), kernel_shape=[1] * (len(shape) - 2))


@TYPES
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_average_pool_has_the_bits_of_onnx_runtime(harness, dtype, window):
    model = Model(opset=17)
    harness.check(model.output(model.in_floats("AveragePool", centred(model, SHAPE, dtype), **window)))


@TYPES
def test_qlinear_average_pool_rounds_in_its_own_type(harness, dtype):
    model = Model()
    x = centred(model, SHAPE, dtype)
    model.output(
        model.node("QLinearAveragePool", *model.operands(x), *model.affine(x), domain="com.microsoft", **WINDOWS[0])
    )
    feeds = model.feeds()
    theirs = sessions.cpu_session(model.proto().SerializeToString(), sessions.session_options()).run(None, feeds)
    assert_same(harness.open(model).run(None, feeds), theirs)


def test_window_of_the_declared_size_slides_over_a_larger_image(harness):
    model = Model(opset=17)
    model.output(model.in_floats("AveragePool", centred(model, [1, 3, "h", "w"], U8), kernel_shape=[4, 4]))
    harness.check(model, h=4, w=4)
    harness.check(model, h=7, w=5)


COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
# None puts a position just beside a tie, where releases of ONNX Runtime differ.
FACTORS = [[1, 1, 2, 2], [1, 1, 1.7, 0.7], [1, 1, 0.2, 3], [1, 2, 1.5, 1]]


@pytest.mark.parametrize("coordinates", [*COORDINATES, "tf_half_pixel_for_nn"])
@pytest.mark.parametrize("mode", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_nearest_resize_picks_the_pixels_of_onnx_runtime(harness, coordinates, mode):
    model = Model(opset=19)
    x, how = centred(model, SHAPE, U8), {"coordinate_transformation_mode": coordinates, "nearest_mode": mode}
    model.output(*(model.in_floats("Resize", x, "", model.constant(scales, F32), **how) for scales in FACTORS))
    harness.check(model.output(model.node("Resize", x.name, "", "", [13, 7], axes=[3, 2], **how)))


@TYPES
@pytest.mark.parametrize("coordinates", COORDINATES)
def test_linear_resize(harness, dtype, coordinates):
    model = Model(opset=19)
    x, how = centred(model, SHAPE, dtype), {"coordinate_transformation_mode": coordinates, "mode": "linear"}
    for inputs in [*([model.constant(scales, F32)] for scales in FACTORS), ["", [2, 8, 11, 4]]]:
        model.output(quantize(model, model.node("Resize", model.dequantize(x), "", *inputs, **how), dtype))
    harness.check_near(model)


LEAST, MOST = np.iinfo(np.int64).min, np.iinfo(np.int64).max
MOVES = {
    "DepthToSpace": ("DepthToSpace", [], {"blocksize": 2}),
    "DepthToSpace CRD": ("DepthToSpace", [], {"blocksize": 2, "mode": "CRD"}),
    "SpaceToDepth": ("SpaceToDepth", [], {"blocksize": 2}),
    "Slice of channels": ("Slice", [[2], [MOST], [1]], {}),
    "Slice with steps": ("Slice", [[1, -9], [99, -1], [2, -1], [2, 3]], {}),
    "Slice backwards": ("Slice", [[-1, 99, 7], [LEAST, 0, 2], [1, 2, 3], [-1, -2, -3]], {}),
    "reflecting Pad": ("Pad", [[0, 0, 2, 3, 0, 0, 5, 1]], {"mode": "reflect"}),
    "reflecting Pad of channels": ("Pad", [[0, 3, 0, 0, 1, 2, 0, 0]], {"mode": "reflect"}),
    "Pad with edges": ("Pad", [[0, 0, 2, 3, 0, 1, 7, 1]], {"mode": "edge"}),
    "wrapping Pad": ("Pad", [[0, 0, 2, 3, 0, 0, 4, 1]], {"mode": "wrap"}),
}


@TYPES
@pytest.mark.parametrize("name", MOVES)
@pytest.mark.parametrize("after_kernel", [False, True])
def test_moves(harness, dtype, name, after_kernel):
    model = Model()
    op, inputs, attributes = MOVES[name]
    x = channels_last(model, dtype) if after_kernel else centred(model, SHAPE, dtype)
    y = quantize(model, model.node(op, model.dequantize(x), *inputs, **attributes), dtype)
    channels = {"DepthToSpace": 2, "SpaceToDepth": 32}.get(op)
    harness.check(model.output(y, *([model.conv(y, (3, channels, 1, 1), zero_point=9)] if channels else [])))


@TYPES
@pytest.mark.parametrize(("opset", "axis"), [(13, -1), (13, 1), (13, 2), (13, 0), (11, 2)])
def test_softmax(harness, dtype, opset, axis):
    model = Model(opset)
    x = channels_last(model, dtype)
    scores = model.node("Softmax", model.dequantize(x), axis=axis)
    harness.check_near(model.output(model.quantize(scores, dtype, 1 / 256, np.iinfo(dtype).min)))


def test_softmax_to_floats(harness):
    model = Model()
    harness.check_near(model.output(model.node("Softmax", model.dequantize(centred(model, [3, 1000], U8)))))


def test_qlinear_softmax(harness):
    model = Model()
    x, y = centred(model, [3, 40], U8), Tensor("", U8, 1 / 256, 0)
    harness.check_near(
        model.output(
            model.node("QLinearSoftmax", *model.operands(x), *model.affine(y), domain="com.microsoft", opset=13)
        )
    )


@TYPES
@pytest.mark.parametrize("axis", [-1, 2])
@pytest.mark.parametrize("to_floats", [False, True])
def test_layer_normalization(harness, dtype, axis, to_floats):
    model = Model()
    gains = model.dequantize(model.weights(SHAPE[axis:], S8, scale=0.01))
    biases = model.constant(model.values(SHAPE[axis:], F32) / 8, F32)
    y = model.node("LayerNormalization", model.dequantize(channels_last(model, dtype)), gains, biases, axis=axis)
    harness.check_near(model.output(y if to_floats else quantize(model, y, dtype, 0.03)))


@TYPES
@pytest.mark.parametrize("shape", [SHAPE, [2, 8, 700], [1, 2, 3, 40, 90]], ids=str)
@pytest.mark.parametrize("to_floats", [False, True])
def test_instance_normalization(harness, dtype, shape, to_floats):
    model = Model()
    ones = model.dequantize(Tensor(model.constant([127] * shape[1], S8), S8, 1 / 127, 0))
    x = model.dequantize(channels_last(model, dtype, shape))
    y = model.node("InstanceNormalization", x, ones, model.constant([0] * shape[1], F32), epsilon=0.5)
    harness.check_near(model.output(y if to_floats else quantize(model, y, dtype, 0.03)))


@TYPES
def test_group_normalization_as_pytorch_exports_it(harness, dtype):
    model = Model()
    groups = model.in_floats("Reshape", channels_last(model, dtype), [0, 2, -1])
    constants = model.constant([1, 1], F32), model.constant([0, 0], F32)
    normal = quantize(model, model.node("InstanceNormalization", model.dequantize(groups), *constants), dtype, 0.03)
    gains = model.dequantize(model.weights((8, 1, 1), dtype, scale=0.007))
    y = model.node("Mul", model.dequantize(model.in_floats("Reshape", normal, SHAPE)), gains)
    harness.check_near(model.output(quantize(model, y, dtype, 0.03)))
