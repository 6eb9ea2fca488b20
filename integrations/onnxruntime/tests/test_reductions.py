"""Means, sums and maxima along axes, and the blocks of attention that need them."""

import numpy as np
import pytest

from models import S8, U8, Model
from test_elementwise import TYPES, centred, quantize
from test_images import SHAPE, channels_last

AXES = pytest.mark.parametrize("axes", [[2, 3], [-1, -2], [1, 2], [1], [3], [0, 2], [0, 1, 2, 3]], ids=str)
KEEPDIMS = pytest.mark.parametrize("keepdims", [0, 1])


def in_both_layouts(model, dtype):
    return centred(model, SHAPE, dtype), channels_last(model, dtype)


@AXES
@KEEPDIMS
@pytest.mark.parametrize(("op", "scale"), [("ReduceMean", 0.017), ("ReduceSum", 1.3)])
def test_mean_and_sum(harness, op, scale, axes, keepdims):
    model = Model()
    for x in in_both_layouts(model, S8):
        model.output(quantize(model, model.node(op, model.dequantize(x), axes, keepdims=keepdims), U8, scale))
    harness.check_near(model)


@TYPES
@AXES
@KEEPDIMS
def test_maximum_of_reals_and_of_stored_values(harness, dtype, axes, keepdims):
    model = Model()
    for x in in_both_layouts(model, dtype):
        model.output(model.node("ReduceMax", x.name, axes, keepdims=keepdims))
        for scale in (0.043, 0.07):  # With the second, the result's range reaches below the source's.
            largest = model.node("ReduceMax", model.dequantize(x), axes, keepdims=keepdims)
            model.output(quantize(model, largest, dtype, scale))
    harness.check(model)


@pytest.mark.parametrize("shape", [SHAPE, [2, 8, 9], [1, 20, 2, 3, 4]], ids=str)
def test_global_max_pool(harness, shape):
    model = Model()
    harness.check(model.output(model.in_floats("GlobalMaxPool", channels_last(model, U8, shape))))


@KEEPDIMS
@pytest.mark.parametrize("ops", [("ReduceSum", "ReduceMean"), ("ReduceMean", "ReduceSum"), ("ReduceSum", "ReduceSum")])
def test_reductions_in_a_row_are_one_step(harness, ops, keepdims):
    model = Model()
    first = model.node(ops[0], model.dequantize(channels_last(model, U8)), [2], keepdims=keepdims)
    model.output(quantize(model, model.node(ops[1], first, [-1], keepdims=0), U8, 0.9 if len(set(ops)) == 1 else 0.11))
    harness.check_near(model)
    assert harness.steps(model, *ops) == [(ops[0], "pooling")]


@TYPES
@pytest.mark.parametrize("scale", [0.01, 0.5])
@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMean", "ReduceMax"])
def test_reduction_of_nothing(harness, op, scale, dtype):
    model = Model()
    y = quantize(model, model.node(op, model.dequantize(centred(model, [3, "n"], dtype)), [1]), dtype, scale)
    (result,) = harness.open(model.output(y)).run(None, model.feeds(n=0))
    expected = np.iinfo(dtype).min if op == "ReduceMax" else y.zero_point
    np.testing.assert_array_equal(result, np.full((3, 1), expected, dtype), strict=True)


@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool"])
def test_pool_of_an_empty_image_is_an_error(harness, op):
    model = Model()
    model.output(model.in_floats(op, model.input([1, 3, "n"])))
    with pytest.raises(Exception, match=r"\[1, 3, 0\]: it has no pixels to pool"):
        harness.open(model).run(None, model.feeds(n=0))


def reshaped_branches(model):
    """As ResNeSt makes them."""
    return model.in_floats("Reshape", channels_last(model, U8, [2, 16, 6, 10]), [2, 2, 8, 6, 10])


def stacked_branches(model):
    """As SKNet makes them."""
    parts = (model.in_floats("Unsqueeze", channels_last(model, U8), [1]) for _ in range(2))
    return quantize(model, model.node("Concat", *map(model.dequantize, parts), axis=1), U8)


@pytest.mark.parametrize("branches_of", [reshaped_branches, stacked_branches])
def test_split_attention_keeps_the_channels_last(harness, branches_of):
    model = Model()
    branches = branches_of(model)
    total = model.node("ReduceSum", model.dequantize(branches), [1], keepdims=0)
    means = quantize(model, model.node("ReduceMean", total, [2, 3]), U8, 0.023)
    gates = model.in_floats("Reshape", channels_last(model, U8, [2, 16, 1, 1]), [2, 2, 8, 1, 1])
    gated = quantize(model, model.node("Mul", model.dequantize(branches), model.dequantize(gates)), U8, 0.13)
    y = model.in_floats("ReduceSum", gated, [1], keepdims=0)
    harness.check_near(model.output(means, model.in_floats("MaxPool", y, kernel_shape=[1, 1])))
    assert harness.steps(model, "Mul", "ReduceSum") == [("Mul", "multiply"), *[("ReduceSum", "pooling")] * 2]
