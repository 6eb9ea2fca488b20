"""Conversions, sums, pooling and the operators that move elements."""

from dataclasses import replace

import numpy as np
import pytest
from onnx import TensorProto, helper

from models import F32, S8, U8, Model, Tensor, shuffle_unit

CONTRIB = {"domain": "com.microsoft"}


def image(model, layout, shape=(2, 12, 5, 7), dtype=U8, **affine):
    """An image that reaches the next operator row-major, as inputs do, or channels last, as results do."""
    x = model.input(list(shape), dtype, **affine)
    return x if layout == "row_major" else model.conv(x, (shape[1], shape[1], *[1] * (len(shape) - 2)), **affine)


both_layouts = pytest.mark.parametrize("layout", ["row_major", "channels_last"])
both_types = pytest.mark.parametrize("dtype", [U8, S8])


@both_types
@pytest.mark.parametrize("shape", [[], [37], [2, 3, 5, 7]])
def test_quantize_then_requantize_then_dequantize(harness, dtype, shape):
    model = Model()
    x = model.quantize(model.raw_input(shape, F32), dtype)
    y = model.quantize(model.dequantize(x), U8, 0.083, 121)
    harness.check(model.output(x, model.dequantize(y)))


def test_quantize_rounds_ties_to_even_and_saturates(harness):
    model = Model()
    model.output(model.quantize(model.raw_input([8], F32), S8, 2, 1))
    [y] = harness.open(model).run(None, {"input0": np.array([1, 3, -1, -3, 1e9, -1e9, np.inf, -np.inf], F32)})
    assert y.tolist() == [1, 3, 1, -1, 127, -128, 127, -128]


@pytest.mark.parametrize("scale", [0.1, 0.094, 0.282, 0.3, 0.6, 1.4])
def test_requantize_of_every_value(harness, scale):
    """Halving the step makes ties, where a reciprocal can round otherwise than a division."""
    model = Model()
    model.output(model.quantize(model.dequantize(model.input([256], scale=scale / 2)), scale=scale))
    feeds = {"input0": np.arange(256, dtype=U8)}
    harness.assert_exact(model, feeds, harness.open(model).run(None, feeds))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_scales_per_axis_around_a_transpose(harness, axis):
    model = Model()
    scales, zero_points = [0.03, 0.05, 0.07], [90, 128, 140]
    x = model.quantize(model.raw_input([3, 3, 4, 3], F32), U8, scales, zero_points, axis=axis)
    y = replace(x, name=model.node("Transpose", x.name, perm=[1, 3, 2, 0]))
    harness.check(model.output(model.dequantize(y, axis=axis)), optimize=False)


@both_layouts
@both_types
def test_clamp_alone(harness, layout, dtype):
    model = Model()
    x = image(model, layout, dtype=dtype)
    clipped = model.node("Clip", x.name, model.constant(5, dtype), model.constant(90, dtype))
    floors = model.constant(np.arange(12).reshape(12, 1, 1) * 9, dtype)
    harness.check(model.output(clipped, model.node("Max", x.name, floors), model.in_floats("Relu", x)))


def test_clip_with_crossed_bounds_gives_the_upper(harness):
    model = Model()
    model.output(model.node("Clip", model.input([9]).name, model.constant(90, U8), model.constant(5, U8)))
    harness.check(model)


@both_layouts
@both_types
@pytest.mark.parametrize("other", [(2, 12, 5, 7), (1, 12, 5, 7), (5, 7), (12, 1, 7)])
def test_add(harness, layout, dtype, other):
    model = Model()
    a, b = image(model, layout, dtype=dtype), model.input(list(other), dtype, 0.029, 77)
    y = model.quantize(model.node("Add", model.dequantize(a), model.dequantize(b)), dtype, 0.09, 13)
    harness.check(model.output(y, model.in_floats("Relu", y)))


@both_types
@pytest.mark.parametrize("scales", [(0.047, 0.029, 0.09), (0.3285, 0.4933, 0.5795), (0.02, 0.03, 0.04)])
def test_add_of_every_pair(harness, dtype, scales):
    model = Model()
    a, b = model.input([256, 256], dtype, scales[0], 11), model.input([256, 256], dtype, scales[1], 77)
    model.output(model.quantize(model.node("Add", model.dequantize(a), model.dequantize(b)), dtype, scales[2], 13))
    feeds = dict(zip((a.name, b.name), np.mgrid[:256, :256].astype(dtype), strict=True))
    harness.assert_exact(model, feeds, harness.open(model).run(None, feeds))


def test_qlinear_add_of_a_constant_row(harness):
    model = Model()
    x, row = model.input(["n", 100]), model.weights((100,), U8, scale=0.017)
    model.output(model.node("QLinearAdd", *model.operands(x), *model.operands(row), *model.affine(x), **CONTRIB))
    for batch in (1, 3):
        harness.check(model, n=batch)


@both_layouts
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((2, 12, 9, 8), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}),
        ((1, 12, 9, 8), {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1}),
        ((1, 12, 6, 5), {"kernel_shape": [2, 2], "strides": [3, 3], "pads": [0, 1, 1, 1], "ceil_mode": 1}),
        ((1, 12, 9, 8), {"kernel_shape": [2, 2], "dilations": [2, 3]}),
        ((1, 12, 9, 8), {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_LOWER"}),
        ((1, 12, 17), {"kernel_shape": [4], "auto_pad": "SAME_UPPER"}),
        ((1, 5, 4, 5, 6), {"kernel_shape": [2, 2, 2]}),
    ],
)
def test_max_pool(harness, layout, shape, attributes):
    model = Model(opset=22)
    x = image(model, layout, shape, S8)
    rescaled = model.quantize(model.node("MaxPool", model.dequantize(x), **attributes), U8, 0.07, 30)
    harness.check(model.output(model.node("MaxPool", x.name, **attributes), rescaled))


@both_layouts
@both_types
@pytest.mark.parametrize("op", ["GlobalAveragePool", "AveragePool", "QLinearGlobalAveragePool", "QLinearAveragePool"])
def test_average_of_the_whole_image(harness, layout, dtype, op):
    model = Model(opset=17)
    x, y = image(model, layout, dtype=dtype), Tensor("", dtype, 0.053, 9)
    window = {} if "Global" in op else {"kernel_shape": [5, 7]}
    if op.startswith("QLinear"):
        model.output(model.node(op, *model.operands(x), *model.affine(y), **window, **CONTRIB))
    else:
        model.output(model.quantize_like(model.node(op, model.dequantize(x), **window), y))
    harness.check(model)


@both_layouts
@pytest.mark.parametrize("axis", [0, 1, -3, 3])
@pytest.mark.parametrize("form", ["integer", "qdq", "qlinear"])
def test_concat(harness, layout, axis, form):
    model = Model()
    a, b = image(model, layout, scale=0.05, zero_point=90), image(model, layout, scale=0.031, zero_point=120)
    parts = [b, a, model.input([2, 12, 5, 7]), a]
    if form == "integer":
        y = model.node("Concat", *(part.name for part in parts), axis=axis)
    elif form == "qdq":
        y = model.quantize_like(model.node("Concat", *map(model.dequantize, parts), axis=axis), a)
    else:
        operands = (operand for part in parts for operand in model.operands(part))
        y = model.node("QLinearConcat", *model.affine(a), *operands, axis=axis, **CONTRIB)
    harness.check(model.output(y, b))


def test_result_is_joined_with_views_of_itself(harness):
    model = Model()
    a = image(model, "channels_last", (2, 6, 6, 6))
    views = [model.node("Transpose", a.name, perm=order) for order in ([0, 1, 3, 2], [0, 2, 1, 3])]
    pooled = model.node("MaxPool", a.name, kernel_shape=[3, 3], pads=[1] * 4)
    harness.check(model.output(model.node("Concat", a.name, *views, pooled, axis=1)))


def test_result_inside_one_concatenation_is_read_by_others(harness):
    model = Model()
    a = image(model, "channels_last")
    b = model.conv(a, (5, 12, 3, 3), pads=[1] * 4)
    first = model.node("Concat", a.name, b.name, axis=1)
    c = model.conv(replace(a, name=first), (3, 17, 1, 1))
    harness.check(model.output(model.node("Concat", c.name, first, a.name, axis=1)))


def dense_block(scales):
    """Each layer reads all the earlier results, which are joined with the next scale."""
    model = Model()
    features = [image(model, "channels_last", (2, 8, 5, 7))]
    for scale in scales:
        joined = model.quantize(model.node("Concat", *map(model.dequantize, features), axis=1), scale=scale)
        weights = (5, 3 + 5 * len(features), 3, 3)
        features.append(model.conv(joined, weights, scale=0.05 + 0.002 * len(features), pads=[1] * 4))
    return model.output(features[-1])


@pytest.mark.parametrize(
    ("scales", "copies"),
    [([0.07] * 5, 5), ([0.07, 0.07, 0.08, 0.08, 0.08], 7), ([0.07, 0.08, 0.07, 0.08, 0.07], 9)],
    ids=["one_scale", "one_change", "alternating"],
)
def test_dense_block_copies_earlier_parts_only_for_another_scale(harness, scales, copies):
    model = dense_block(scales)
    harness.check(model)
    assert len(harness.steps(model, "Concat")) == copies


def test_wrongly_declared_channels_spoil_no_part_of_nested_concatenations(harness):
    model = Model()
    inputs = [model.input([1, name, 4, 4]) for name in "abcd"]
    parts = [model.node("MaxPool", x.name, kernel_shape=[2, 2]) for x in inputs]
    inner = model.node("Concat", *parts[:3], axis=1)
    proto = model.output(model.node("Concat", inner, parts[3], axis=1), parts[1]).proto()
    for part, channels in zip(parts, (2, 4, 6, 3), strict=True):
        declared = helper.make_tensor_value_info(part, TensorProto.UINT8, [1, channels, 3, 3])
        (proto.graph.output[1] if part == parts[1] else proto.graph.value_info.add()).CopyFrom(declared)
    feeds = model.feeds(a=6, b=4, c=2, d=3)
    outcome = harness.run(proto, feeds)
    assert (outcome.partitions, outcome.others) == (1, [])
    harness.assert_exact(model, feeds, outcome.outputs)


@both_layouts
@pytest.mark.parametrize(("axis", "sizes"), [(1, [5, 1, 6]), (1, None), (-1, None), (2, [1, 2, 2])])
def test_split_into_convolutions(harness, layout, axis, sizes):
    model = Model()
    x = image(model, layout)
    how = {"num_outputs": 3} if sizes is None else {}
    names = model.node("Split", x.name, *([sizes] if sizes else []), outputs=3, axis=axis, **how)
    channels = (sizes or [4] * 3) if axis == 1 else [12] * 3
    for name, count in zip(names, channels, strict=True):
        model.output(name, model.conv(replace(x, name=name), (8, count, 1, 1)))
    harness.check(model)


def test_split_in_floats_with_a_scale_for_each_part(harness):
    model = Model(opset=11)
    halves = model.node("Split", model.dequantize(image(model, "channels_last")), outputs=2, axis=1, split=[4, 8])
    harness.check(model.output(model.quantize(halves[0], scale=0.03), model.quantize(halves[1], S8, 0.07, -5)))


@both_layouts
@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Reshape", [[0, -1]], {}),
        ("Reshape", [[2, 12, 35]], {}),
        ("Reshape", [[4, 6, 7, 5]], {}),
        ("Reshape", [[1, 2, 3, 4, 1, 35]], {}),
        ("Flatten", [], {"axis": 4}),
        ("Flatten", [], {"axis": -2}),
        ("Unsqueeze", [[-1, 1]], {}),
        ("Transpose", [], {}),
        ("Transpose", [], {"perm": [0, 2, 3, 1]}),
        ("Pad", [[1, 0, 2, 0, 0, 3, 0, 1]], {}),
    ],
)
def test_rearrangement(harness, layout, op, inputs, attributes):
    model = Model()
    real = model.node(op, model.dequantize(image(model, layout)), *inputs, **attributes)
    harness.check(model.output(model.quantize(real, scale=0.052)))


@pytest.mark.parametrize("axes", [[], [[-1]], [[0, 2]]])
def test_squeeze(harness, axes):
    model = Model()
    harness.check(model.output(model.node("Squeeze", image(model, "channels_last", (1, 12, 1, 5, 1)).name, *axes)))


@pytest.mark.parametrize("groups", [2, 3, 4])
def test_channel_shuffle(harness, groups):
    model = Model()
    x = image(model, "channels_last")
    y = model.node("Transpose", model.node("Reshape", x.name, [2, groups, -1, 5, 7]), perm=[0, 2, 1, 3, 4])
    harness.check(model.output(model.conv(replace(x, name=model.node("Reshape", y, [2, 12, 5, 7])), (8, 12, 1, 1))))


def test_shuffle_units_need_few_reorders(harness):
    model = Model(opset=13)
    x = model.input(["n", 20, 6, 6], zero_point=90)
    x = model.conv(x, (20, 20, 1, 1))
    for branch_scale in (0.08, 0.05):
        x = shuffle_unit(model, x, 20, 6, branch_scale)
    harness.check(model.output(x), n=2)
    reorders = {"stream", "transpose", "image", "general"}
    # The input and the output; the kept half and the shuffle of each unit; and the one branch that is rescaled.
    assert sum(kernel in reorders for _, kernel in harness.steps(model, n=2)) == 2 + 2 * 2 + 1
