"""Gather of one index and Expand, whose results are views that any later operation must be able to read."""

from dataclasses import replace

import numpy as np
import pytest

from models import U8, Model
from test_between_convolutions import both_layouts, image
from test_elementwise import TYPES, centred, quantize

SHAPE = [2, 12, 5, 7]


def gather(model, x, index, axis, dtype=np.int64):
    return model.node("Gather", x, model.constant(index, dtype), axis=axis)


@both_layouts
@pytest.mark.parametrize("dtype", [np.int64, np.int32])
@pytest.mark.parametrize(("axis", "index"), [(0, 1), (1, -12), (1, 11), (2, -1), (-1, 3)])
def test_gather_of_one_index(harness, layout, dtype, axis, index):
    model = Model()
    x = image(model, layout)
    requantized = model.quantize(gather(model, model.dequantize(x), index, axis, dtype), scale=0.052)
    harness.check(model.output(requantized, gather(model, x.name, index, axis, dtype)))


@pytest.mark.parametrize("index", [5, -6])
def test_gather_beyond_the_axis_is_an_error(harness, index):
    model = Model()
    model.output(gather(model, model.input([3, "n"]).name, index, axis=1))
    with pytest.raises(Exception, match=rf"\[3, 5\]: it has no index {index} on axis 1"):
        harness.open(model).run(None, model.feeds(n=5))


def product(model, a, b):
    return model.quantize(model.node("MatMul", model.dequantize(a), model.dequantize(b)), scale=0.9)


READERS = {
    "nothing": lambda model, x: x,
    "convolution": lambda model, x: model.conv(x, (3, 12, 3, 3), pads=[1] * 4),
    "pool": lambda model, x: model.in_floats("MaxPool", x, kernel_shape=[2, 2]),
    "table": lambda model, x: model.in_floats("Neg", x),
    "Concat": lambda model, x: model.node("Concat", x.name, model.input(SHAPE).name, axis=1),
    "Reshape": lambda model, x: model.node("Reshape", x.name, [4, -1]),
    "Pad": lambda model, x: model.node("Pad", x.name, [0, 1, 2, 0, 0, 0, 1, 1], mode="reflect"),
    "first factor": lambda model, x: product(model, x, centred(model, [12, 7, 3], U8)),
    "second factor": lambda model, x: product(model, centred(model, [12, 3, 5], U8), x),
}
SOURCES = [[2, 12, 1, 1], [2, 1, 5, 7], [12, 5, 1], [7]]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("shape", SOURCES, ids=str)
def test_expand(harness, shape, reader):
    model = Model()
    x = model.quantize(model.node("Expand", model.dequantize(centred(model, shape, U8)), SHAPE), zero_point=128)
    harness.check(model.output(READERS[reader](model, x)))


@TYPES
@pytest.mark.parametrize("op", ["Add", "Mul"])
@pytest.mark.parametrize("shape", [*SOURCES, []], ids=str)
@pytest.mark.parametrize("swap", [False, True])
def test_expanded_operand(harness, dtype, op, shape, swap):
    model = Model()
    b = centred(model, shape, dtype, 0.01)
    operands = [centred(model, SHAPE, dtype, 0.03), replace(b, name=model.node("Expand", b.name, SHAPE))]
    real = model.node(op, *map(model.dequantize, operands[:: -1 if swap else 1]))
    harness.check(model.output(quantize(model, real, dtype, 0.1)))


def test_gate_that_is_expanded_is_not_copied_out(harness):
    model = Model()
    x = image(model, "channels_last")
    means = model.dequantize(model.in_floats("GlobalAveragePool", x))
    gate = model.in_floats("Expand", model.quantize(model.node("Sigmoid", means), U8, 1 / 255, 0), SHAPE)
    gated = model.quantize(model.node("Mul", model.dequantize(gate), model.dequantize(x)))
    model.output(model.conv(gated, (3, 12, 1, 1)))
    assert harness.steps(model, "Expand", "Mul") == [("Mul", "multiply")]


@pytest.mark.parametrize(
    ("shape", "cause"), [([4], "does not broadcast"), ([2, 4], "does not broadcast"), ([2**30] * 3 + [1], "too large")]
)
def test_expand_that_does_not_fit_is_an_error(harness, shape, cause):
    model = Model()
    model.output(model.node("Expand", model.input(["n"]).name, shape))
    with pytest.raises(Exception, match=cause):
        harness.open(model).run(None, model.feeds(n=3))
