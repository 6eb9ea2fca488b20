"""What qkiln leaves to ONNX Runtime, and how partitions form around that."""

import random
from dataclasses import replace

import pytest

from models import F32, U8, Model

SHAPE = [1, 4, 6, 6]
WEIGHTS = (4, 4, 3, 3)


def conv_with_scales_per_input_channel(model):
    weights = model.dequantize(model.weights(WEIGHTS, U8, axis=1), axis=1)
    return model.quantize(model.node("Conv", model.dequantize(model.input(SHAPE)), weights))


def gemm(model, **attributes):
    operands = model.input([5, 5]), model.weights((5, 3), U8)
    return model.quantize(model.node("Gemm", *map(model.dequantize, operands), **attributes))


def unary(op, *inputs, **attributes):
    return lambda model: model.in_floats(op, model.input(SHAPE), *inputs, **attributes)


def instance_normalization(model, gain, bias):
    lists = model.constant([1, 1, gain, 1], F32), model.constant([0, bias, 0, 0], F32)
    return model.in_floats("InstanceNormalization", model.input(SHAPE), *lists)


CASES = [
    ("Conv", "none of its inputs is quantized", lambda m: m.node("Conv", *[m.raw_input(SHAPE, F32)] * 2)),
    (
        "Conv",
        "does not come from a DequantizeLinear",
        lambda m: m.node("Conv", m.raw_input(SHAPE, F32), m.dequantize(m.weights(WEIGHTS))),
    ),
    ("QLinearConv", "more than 2.22 products", lambda m: m.conv(m.input([1, 2**22 + 1, 1]), (1, 2**22 + 1, 1))),
    ("MaxPool", "window is huge", unary("MaxPool", kernel_shape=[4000, 4000], pads=[1999] * 4)),
    ("Conv", "another axis", conv_with_scales_per_input_channel),
    ("QLinearConv", "not a positive", lambda m: m.conv(m.input(SHAPE), WEIGHTS, scale=-0.05)),
    ("QLinearConv", "1 to 3 spatial axes", lambda m: m.conv(m.input([1, 2, 3, 3, 3, 3]), (2, 2, 2, 2, 2, 2))),
    ("QLinearConv", "SAME", lambda m: m.conv(m.input(SHAPE), (4, 4, 1, 1), strides=[3, 3], auto_pad="SAME_UPPER")),
    ("Gemm", "alpha or beta", lambda m: gemm(m, alpha=0.5)),
    ("Gemm", "is transposed", lambda m: gemm(m, transA=1)),
    ("MaxPool", "wholly in the padding", unary("MaxPool", kernel_shape=[2, 2], dilations=[2, 2], pads=[1] * 4)),
    ("MaxPool", "indices", lambda m: m.node("MaxPool", m.input(SHAPE).name, outputs=2, kernel_shape=[2, 2])[1]),
    ("Resize", "aspect ratio", unary("Resize", "", "", [9, 8], axes=[2, 3], keep_aspect_ratio_policy="not_larger")),
    ("Resize", "batch or the channels", unary("Resize", "", "", [2, 4, 9, 9])),
    ("Tanh", "is needed in f32", lambda m: m.node("Tanh", m.dequantize(m.input(SHAPE)))),
    ("Div", "not constant", lambda m: m.quantize(m.node("Div", *(m.dequantize(m.input(SHAPE)) for _ in range(2))))),
    ("InstanceNormalization", "gains are not all 1", lambda m: instance_normalization(m, gain=2, bias=0)),
    ("InstanceNormalization", "biases not all 0", lambda m: instance_normalization(m, gain=1, bias=1)),
    ("ReduceSum", "names no axes", unary("ReduceSum")),
    ("ReduceSum", "is needed in f32", lambda m: m.node("ReduceSum", m.dequantize(m.input(SHAPE)), [1])),
    ("Gather", "not a scalar", unary("Gather", [1], axis=1)),
    ("Hardmax", "no such operator", unary("Hardmax")),
    ("Pad", "negative", unary("Pad", [0, 0, -1, 0, 0, 0, 1, 1])),
    ("Min", "one per channel", lambda m: m.node("Min", m.input(SHAPE).name, m.constant(range(0, 240, 40), U8))),
    ("Min", "not constant", lambda m: m.node("Min", m.input(SHAPE).name, m.input(SHAPE).name)),
    (
        "QuantizeLinear",
        "per block",
        lambda m: m.quantize(m.raw_input([1, 4], F32), U8, [[0.1, 0.2]], [[9, 7]], block_size=2),
    ),
]


@pytest.mark.parametrize(("op", "reason", "build"), CASES, ids=[f"{op}: {reason}" for op, reason, _ in CASES])
def test_declined_with_the_reason(harness, op, reason, build):
    model = Model()
    harness.check_declined(model.output(build(model)), op, reason)


def test_copies_alone_are_not_worth_a_partition(harness):
    model = Model()
    model.output(model.node("Flatten", model.quantize(model.node("Tanh", model.raw_input(SHAPE, F32))).name))
    harness.check_declined(model, "QuantizeLinear", "only copy and convert")


def test_declined_operator_keeps_its_conversions_and_runs_in_integers(harness):
    model = Model()
    x = model.conv(model.input(SHAPE), WEIGHTS)
    x = model.in_floats("Gather", x, [3, 0, 1, 1], axis=1)
    harness.check(model.output(model.conv(x, WEIGHTS, scale=0.3)), partitions=2, others=["Gather"])


def test_path_that_leaves_and_returns_splits_the_partition(harness):
    model = Model()
    x = model.conv(model.input(SHAPE), WEIGHTS)
    inside = model.conv(x, WEIGHTS, pads=[1] * 4)
    outside = replace(x, name=model.node("BitwiseNot", x.name))
    y = model.quantize(model.node("Add", model.dequantize(inside), model.dequantize(outside)), scale=0.2)
    harness.check(model.output(y), partitions=2, others=["BitwiseNot"])


@pytest.mark.parametrize("seed", range(12))
def test_random_graph_with_declined_nodes(harness, seed):
    model = Model()
    choose = random.Random(seed).choice
    tensors, unread = [model.input(SHAPE, scale=0.061, zero_point=97)], set()
    for _ in range(24):
        a, b, kind = choose(tensors), choose(tensors), choose(["conv", "concat", "clip", "declined"])
        if kind == "conv":
            y = model.conv(a, WEIGHTS, pads=[1] * 4)
        elif kind == "concat":
            y = model.conv(replace(a, name=model.node("Concat", a.name, b.name, axis=1)), (4, 8, 1, 1))
        elif kind == "clip":
            y = replace(a, name=model.node("Clip", a.name, model.constant(choose(range(60)), U8)))
        else:
            y = replace(a, name=model.node("BitwiseXor", a.name, b.name))
        tensors.append(y)
        unread = (unread | {y.name}) - {a.name, b.name}
    feeds = model.output(*sorted(unread)).feeds()
    outcome = harness.run(model.proto(), feeds)
    assert set(outcome.others) == {"BitwiseXor"}
    harness.assert_exact(model, feeds, outcome.outputs)
