"""Chains that become tables, and operators with a second operand or with constants for each channel."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from onnx import TensorProto

import sessions
from conftest import assert_same
from models import F32, S8, U8, Model, Tensor

SHAPE = [2, 5, 6, 7]
TYPES = pytest.mark.parametrize("dtype", [U8, S8])


def centred(model, shape, dtype, scale=0.047):
    return model.input(shape, dtype, scale, 120 if dtype == U8 else -8)


def quantize(model, real, dtype, scale=0.061):
    return model.quantize(real, dtype, scale, 97 if dtype == U8 else -31)


def every_value(model):
    return {name: np.arange(256).astype(dtype) for name, (_, dtype) in model.shapes.items()}


def number(model, value):
    return model.constant(value, F32)


def unary(op, **attributes):
    return lambda m, x: m.node(op, x(), **attributes)


FUNCTIONS = [
    "Abs",
    "Ceil",
    "Celu",
    "Cos",
    "Elu",
    "Erf",
    "Exp",
    "Floor",
    "Gelu",
    "HardSigmoid",
    "HardSwish",
    "Mish",
    "Neg",
]
FUNCTIONS += ["Round", "Selu", "Shrink", "Sigmoid", "Sign", "Sin", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"]
CHAINS = {op: unary(op) for op in FUNCTIONS} | {
    "LeakyRelu": unary("LeakyRelu", alpha=0.3),
    "Gelu by tanh": unary("Gelu", approximate="tanh"),
    "QuickGelu": unary("QuickGelu", domain="com.microsoft"),
    "SiLU": lambda m, x: m.node("Mul", x(), m.node("Sigmoid", x())),
    "GELU by Erf": lambda m, x: m.node(
        "Mul", x(), m.node("Add", m.node("Erf", m.node("Div", x(), number(m, 2**0.5))), number(m, 1))
    ),
    "two branches": lambda m, x: m.node("Sub", m.node("Tanh", x()), m.node("Relu", x())),
    "Where": lambda m, x: m.node("Where", m.node("Greater", x(), number(m, 1)), m.node("Neg", x()), number(m, 2)),
    "Log and Sqrt": lambda m, x: m.node("Log", m.node("Sqrt", m.node("Add", m.node("Abs", x()), number(m, 0.1)))),
    "Pow": lambda m, x: m.node("Pow", m.node("Mul", x(), number(m, 0.4)), number(m, 3)),
    "Reciprocal": lambda m, x: m.node("Reciprocal", m.node("Max", x(), number(m, 0.25))),
}


@TYPES
@pytest.mark.parametrize("name", CHAINS)
def test_chain_is_one_table_within_a_step_for_every_value(harness, name, dtype):
    model = Model()
    x = centred(model, [256], dtype)
    model.output(quantize(model, CHAINS[name](model, lambda: model.dequantize(x)), dtype, 0.02))
    model.feeds = lambda: every_value(model)
    if name == "Sign":
        outcome = harness.run(model.proto(), model.feeds())
        assert np.unique(outcome.outputs[0]).size == 3
    else:
        outcome = harness.check_near(model)
    assert outcome.operations == 1


def test_chain_may_start_at_a_cast_and_end_twice(harness):
    model = Model()
    x = model.node("Div", model.node("Cast", model.raw_input([256], U8), to=TensorProto.FLOAT), number(model, 255))
    model.output(model.quantize(x, S8, 0.005, -100), model.quantize(model.node("Tanh", x), U8, 0.004, 3))
    assert harness.check_near(model).operations == 2


@TYPES
def test_steps_of_eight_bits_keep_their_rounding_and_join_the_convolution(harness, dtype):
    """HardSwish as PaddleOCR writes it, with a QuantizeLinear after every node."""
    model = Model()
    x = model.conv(centred(model, SHAPE, dtype), (9, 5, 1, 1), zero_point=100 if dtype == U8 else -28)
    three = Tensor(model.constant([100], dtype), dtype, 0.03, 0)
    shifted = quantize(model, model.node("Add", model.dequantize(three), model.dequantize(x)), dtype)
    product = quantize(model, model.node("Mul", model.dequantize(x), model.dequantize(shifted)), dtype, 0.4)
    assert harness.check(model.output(model.in_floats("LeakyRelu", product, alpha=0.2))).operations == 1


def test_table_that_others_read_too_still_joins_the_convolution(harness):
    model = Model()
    x = model.in_floats("LeakyRelu", model.conv(centred(model, SHAPE, U8), (5, 5, 1, 1)), alpha=0.2)
    model.output(model.conv(x, (3, 5, 1, 1)), model.in_floats("LeakyRelu", x, alpha=0.5))
    assert harness.check(model).operations == 3


@pytest.mark.parametrize("op", ["Sigmoid", "LeakyRelu"])
def test_qlinear_function(harness, op):
    model = Model()
    x, y = centred(model, SHAPE, U8), Tensor("", U8, 0.02, 30)
    harness.check_near(
        model.output(model.node(f"QLinear{op}", *model.operands(x), *model.affine(y), domain="com.microsoft"))
    )


OPERAND_SHAPES = [SHAPE, [], [5, 1, 1], [2, 5, 1, 1], [7], [2, 1, 6, 7], [2, 1, 1, 1], [3, 1, 1, 6, 1]]


@TYPES
@pytest.mark.parametrize("op", ["Add", "Mul", "Sub"])
@pytest.mark.parametrize("shape", OPERAND_SHAPES, ids=str)
@pytest.mark.parametrize("swap", [False, True])
def test_broadcasting(harness, dtype, op, shape, swap):
    model = Model()
    # Decimal scales put many results next to a tie, where the order of the operands shows.
    # A pool puts the first operand's channels last.
    a = model.in_floats("MaxPool", centred(model, SHAPE, dtype, 0.03), kernel_shape=[1, 1])
    operands = [a, centred(model, shape, dtype, 0.01)][:: -1 if swap else 1]
    model.output(quantize(model, model.node(op, *map(model.dequantize, operands)), dtype, 0.1))
    (harness.check_near if op == "Sub" else harness.check)(model)


@TYPES
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [0, 2, 3, 1], [2, 0, 3, 1], [3, 2, 1, 0]], ids=str)
def test_every_broadcast_over_a_transposed_operand(harness, dtype, order):
    model = Model()
    a = model.in_floats("Transpose", centred(model, SHAPE, dtype, 0.03), perm=order)
    for shape in itertools.product(*([1, SHAPE[axis]] for axis in order)):
        b = centred(model, list(shape), dtype, 0.01)
        model.output(quantize(model, model.node("Add", model.dequantize(a), model.dequantize(b)), dtype, 0.1))
    harness.check(model)


@pytest.mark.parametrize("shape", [[5, 6, 7], [2, 1, 6, 7], [2, 5, 1, 7]], ids=str)
def test_operand_that_repeats_along_neighbouring_axes_is_not_copied_out(harness, shape):
    model = Model()
    operands = centred(model, SHAPE, U8), centred(model, shape, U8)
    model.output(quantize(model, model.node("Add", *map(model.dequantize, operands)), U8))
    assert harness.steps(model) == [("Add", "add")]


@TYPES
def test_qlinear_mul_has_the_bits_of_onnx_runtime_for_every_pair(harness, dtype):
    model = Model()
    a, b = centred(model, [256, 1], dtype, 0.05), centred(model, [256], dtype, 0.02)
    y = replace(a, scale=0.1)
    model.output(
        model.node("QLinearMul", *model.operands(a), *model.operands(b), *model.affine(y), domain="com.microsoft")
    )
    feeds = every_value(model)
    feeds[a.name] = feeds[a.name].reshape(256, 1)
    theirs = sessions.cpu_session(model.proto().SerializeToString(), sessions.session_options()).run(None, feeds)
    assert_same(harness.open(model).run(None, feeds), theirs)


def test_mixed_types(harness):
    model = Model()
    a, b = centred(model, SHAPE, U8), centred(model, SHAPE, S8, 0.033)
    harness.check_near(model.output(quantize(model, model.node("Add", model.dequantize(a), model.dequantize(b)), S8)))


def batch_normalization(model, real, channels=5):
    gains, biases, means = (model.constant(model.values([channels], F32) / 4, F32) for _ in range(3))
    variances = model.constant(model.random.uniform(0.5, 2, channels), F32)
    return model.node("BatchNormalization", real, gains, biases, means, variances)


PER_CHANNEL = {
    "BatchNormalization": lambda m, x: m.node("Relu", batch_normalization(m, x)),
    "PRelu": lambda m, x: m.node("PRelu", x, m.constant(m.values([5, 1, 1], F32) / 8, F32)),
    "PRelu on the last axis": lambda m, x: m.node("PRelu", x, m.constant(m.values([7], F32) / 8, F32)),
    "Div": lambda m, x: m.node("Div", x, m.constant(m.random.uniform(0.5, 2, [6, 1]), F32)),
    "Sub from a constant": lambda m, x: m.node("Sub", m.constant(m.values([1, 5, 1, 1], F32), F32), x),
}


@TYPES
@pytest.mark.parametrize("name", PER_CHANNEL)
def test_constants_for_each_channel(harness, name, dtype):
    model = Model()
    real = PER_CHANNEL[name](model, model.dequantize(centred(model, SHAPE, dtype)))
    assert harness.check_near(model.output(quantize(model, real, dtype))).operations == 1
