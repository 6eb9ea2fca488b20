"""Shapes, sizes and pads that a model computes from its tensors' shapes, as it must if its input may vary in size."""

from dataclasses import replace

import numpy as np
import pytest
from onnx import TensorProto

import sessions
from models import F32, S8, U8, Model
from test_elementwise import TYPES

SHAPE = ["n", 12, "h", "w"]
# The last comes back to a plan that exists.
SIZES = [{"n": 1, "h": 4, "w": 6}, {"n": 3, "h": 7, "w": 5}, {"n": 1, "h": 6, "w": 4}, {"n": 1, "h": 4, "w": 6}]
I64 = np.int64


def features(model, dtype=U8):
    return model.conv(model.input(SHAPE, dtype), (12, 12, 1, 1))


def shape_of(model, x, **attributes):
    return model.node("Shape", model.dequantize(x), **attributes)


def size_of(model, x, axis):
    """A list of one, as PyTorch exports `x.size(axis)`."""
    return model.node("Unsqueeze", model.node("Gather", shape_of(model, x), model.constant(axis, I64)), [0])


def join(model, *lists):
    return model.node("Concat", *lists, axis=0)


def through_floats(model, sizes):
    """ONNX Runtime computes this, between two partitions."""
    half = model.node("Mul", model.node("Cast", sizes, to=TensorProto.FLOAT), model.constant(0.5, F32))
    return model.node("Cast", model.node("Ceil", half), to=TensorProto.INT64)


def check_whole(harness, model):
    """One session takes every node, and is exact for each size in turn."""
    harness.check(model, **SIZES[1])
    session = harness.open(model)
    for sizes in SIZES:
        feeds = model.feeds(**sizes)
        harness.assert_exact(model, feeds, session.run(None, feeds))


@TYPES
def test_shuffle_unit_as_pytorch_exports_it(harness, dtype):
    model = Model()
    x = features(model, dtype)
    n, c, h, w = (size_of(model, x, axis) for axis in range(4))
    half = model.node("Div", model.node("Add", c, [1]), [2])
    kept, branch = (
        model.in_floats("Slice", x, *ends, [1]) for ends in (([0], half), (half, model.node("Mul", half, [2])))
    )
    y = replace(x, name=model.node("Concat", kept.name, model.conv(branch, (6, 6, 1, 1)).name, axis=1))
    y = model.in_floats(
        "Transpose", model.in_floats("Reshape", y, join(model, n, [2], half, h, w)), perm=[0, 2, 1, 3, 4]
    )
    check_whole(harness, model.output(model.in_floats("Reshape", y, join(model, n, [-1], h, w))))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_to_the_size_of_another_tensor(harness, mode):
    model = Model()
    x = features(model)
    small = model.conv(x, (5, 12, 3, 3), strides=[2, 2], pads=[1] * 4)
    sizes = join(model, model.node("Slice", shape_of(model, small), [0], [2]), shape_of(model, x, start=-2))
    model.output(
        model.in_floats("Resize", small, "", "", sizes, mode=mode, coordinate_transformation_mode="align_corners")
    )
    for each in SIZES:
        harness.check_near(model, **each)


@pytest.mark.parametrize(
    ("mode", "factors"),
    [
        ("nearest", [2, 1, 1, 1]),
        ("nearest", [1, 2, 3, 1]),
        ("nearest", [1, 2, 1, 3]),
        ("nearest", [2, 3, 1, 2, 3]),
        ("linear", [1, 3, 3]),
    ],
    ids=str,
)
def test_computed_sizes_may_resize_any_axes(harness, mode, factors):
    model = Model()
    x = model.input(["n", 4, 3, 5, 2][: len(factors)])
    sizes = model.node("Mul", shape_of(model, x), factors)
    harness.check_near(model.output(model.in_floats("Resize", x, "", "", sizes, mode=mode)), n=2)


def test_expand_as_and_split(harness):
    model = Model()
    x = features(model)
    gate = model.in_floats("Expand", model.in_floats("GlobalAveragePool", x), shape_of(model, x))
    y = model.quantize(model.node("Mul", model.dequantize(x), model.dequantize(gate)))
    parts = join(model, [1], model.node("Sub", size_of(model, y, -1), [1]))
    check_whole(harness, model.output(*model.node("Split", y.name, parts, outputs=2, axis=3)))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_computed_pads_may_add_or_cut(harness, mode):
    model = Model()
    x = features(model)
    h, w = (model.node("Sub", size_of(model, x, axis), [5]) for axis in (2, 3))
    padded = model.in_floats("Pad", x, join(model, [0, 0], h, [1, 0, 0, 1], w), mode=mode)
    check_whole(harness, model.output(model.conv(padded, (3, 12, 2, 2))))


ARITHMETIC = {
    "part of the shape": lambda m, x: shape_of(m, x, start=1, end=-1),
    "part beyond the shape": lambda m, x: shape_of(m, x, start=-9, end=9),
    "no part of the shape": lambda m, x: shape_of(m, x, start=3, end=1),
    "shape of integers": lambda m, x: m.node("Shape", x.name),
    "scalar": lambda m, x: m.node("Gather", shape_of(m, x), m.constant(-2, I64)),
    "several": lambda m, x: m.node("Gather", shape_of(m, x), [3, 0, -1]),
    "backwards": lambda m, x: m.node("Slice", shape_of(m, x), [-1], [-99], [0], [-2]),
    "slice of a constant": lambda m, x: m.node("Slice", list(range(40, 0, -5)), [1], size_of(m, x, 2)),
    "squeezed": lambda m, x: m.node("Squeeze", size_of(m, x, 0), [0]),
    "reshaped": lambda m, x: m.node("Reshape", m.node("Squeeze", size_of(m, x, 3), [0]), [-1]),
    "quotient towards 0": lambda m, x: m.node("Div", m.node("Sub", m.constant(1, I64), shape_of(m, x)), [2, 2, 4, -3]),
}


@pytest.mark.parametrize("name", ARITHMETIC)
def test_sizes_as_outputs(harness, name):
    model = Model()
    x = features(model)
    check_whole(harness, model.output(ARITHMETIC[name](model, x), x))


def test_sizes_from_onnx_runtime_choose_the_plan(harness):
    """The second partition's other input has one shape in every run."""
    model = Model()
    rows = through_floats(model, size_of(model, features(model, S8), 2))
    model.output(model.in_floats("Slice", model.conv(model.input([2, 4, 5, 5]), (4, 4, 1, 1)), [0], rows, [2]))
    harness.check(model, partitions=2, others=["Cast", "Cast", "Ceil", "Mul"], **SIZES[0])
    session = sessions.qkiln_session(model.proto().SerializeToString(), sessions.session_options())
    for sizes in SIZES:
        feeds = model.feeds(**sizes)
        harness.assert_exact(model, feeds, session.run(None, feeds))


def test_sizes_pass_from_one_partition_to_another(harness):
    model = Model()
    x = features(model)
    n = model.node("Gather", shape_of(model, x), model.constant(0, I64))
    y = replace(x, name=model.node("BitwiseNot", x.name))
    pixels = model.node("Mul", model.node("Mul", size_of(model, y, 2), size_of(model, y, 3)), n)
    model.output(model.in_floats("Reshape", y, join(model, [-1], pixels)))
    harness.check(model, partitions=2, others=["BitwiseNot"], **SIZES[1])


def test_integers_that_are_data_are_left(harness):
    model = Model()
    x = features(model)
    start = model.raw_input([1], I64)
    end = model.node("Add", size_of(model, x, 0), start)
    model.output(model.node("Slice", x.name, start, end, [1]))
    feeds = model.feeds(**SIZES[1]) | {start: np.array([2])}
    outcome = harness.run(model.proto(), feeds)
    assert (outcome.partitions, sorted(outcome.others)) == (1, ["Add", "Slice"])
    assert "'starts' is neither constant nor" in outcome.log
    harness.assert_exact(model, feeds, outcome.outputs)


def test_shapes_of_onnx_runtimes_floats_are_left(harness):
    model = Model()
    shape = model.node("Shape", model.raw_input(["n", 3], F32))
    model.output(features(model), model.node("Gather", shape, [1, 0, 1]))
    harness.check(model, others=["Gather", "Shape"], **SIZES[1])


def nothing(model, x):
    return model.node("Sub", size_of(model, x, 0), [3])


FAULTS = {
    "divides by 0": lambda m, x: m.node("Div", [7], nothing(m, x)),
    "overflows": lambda m, x: m.node("Mul", shape_of(m, x), [2**62]),
    "no index 4": lambda m, x: m.node("Gather", shape_of(m, x), m.node("Add", nothing(m, x), [4])),
    "another number of elements": lambda m, x: m.node("Reshape", x.name, shape_of(m, x, start=1)),
    "a step is 0": lambda m, x: m.node("Slice", x.name, [0], [2], [1], nothing(m, x)),
    "no Expand can give": lambda m, x: m.node("Expand", x.name, m.node("Sub", nothing(m, x), [2])),
    "no Resize can give": lambda m, x: m.node("Resize", x.name, "", "", m.node("Sub", shape_of(m, x), [0, 0, 9, 0])),
    "linear Resize cannot": lambda m, x: m.in_floats(
        "Resize", x, "", "", m.node("Mul", shape_of(m, x), [2]), mode="linear"
    ),
    "cut off more": lambda m, x: m.node("Pad", x.name, join(m, m.node("Sub", [0], shape_of(m, x)), [-1, 0, 0, 0])),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_sizes_that_cannot_be_are_an_error(harness, cause):
    model = Model()
    model.output(FAULTS[cause](model, features(model)))
    with pytest.raises(Exception, match=cause):
        harness.open(model).run(None, model.feeds(**SIZES[1]))
