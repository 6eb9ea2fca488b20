"""One session over many runs: sizes and values that change, callers, threads, backends and errors."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import sessions
from conftest import assert_same
from models import F32, S8, U8, Model, residual_network


def test_input_sizes_change(harness):
    model = residual_network(Model())
    session = harness.open(model)
    # More sizes than a workspace keeps plans for, and then the first ones again.
    for step in [*range(140), 0, 139, 1]:
        feeds = model.feeds(n=1 + step % 3, h=1 + step * 7 % 23, w=1 + step)
        harness.assert_exact(model, feeds, session.run(None, feeds))


def test_empty_batch(harness):
    model = residual_network(Model())
    outputs = harness.open(model).run(None, model.feeds(n=0, h=8, w=6))
    assert [output.shape for output in outputs] == [(0, 24, 4, 3), (0, 24, 1, 1)]


def test_each_size_is_planned_once(harness, monkeypatch, capfd):
    monkeypatch.setenv("QKILN_VERBOSE", "1")
    model = residual_network(Model())
    session = harness.open(model)
    plans = []
    for size in (8, 9, 8, 9):
        session.run(None, model.feeds(n=1, h=size, w=size))
        plans.append(bool(capfd.readouterr().err))
    assert plans == [True, True, False, False]


def keeps_26_plans(model, session, capfd):
    """Whether a verbose session plans nothing for the first of so many widths, when it comes again."""
    for width in range(2, 28):
        session.run(None, model.feeds(w=width))
    capfd.readouterr()
    session.run(None, model.feeds(w=2))
    return capfd.readouterr().err == ""


@pytest.mark.parametrize(("columns", "readers", "keeps_all"), [(16, 1, False), (6144, 1, True), (1024, 6, False)])
def test_large_weights_make_room_for_more_plans(harness, monkeypatch, capfd, columns, readers, keeps_all):
    """8 MiB hold 20 plans of 200 steps. Weights count once, however many nodes read them."""
    monkeypatch.setenv("QKILN_VERBOSE", "1")
    model = Model()
    x = model.input([1, 4, "w"])
    for _ in range(200):
        x = model.conv(x, (4, 4, 1))
    rows, weights = [model.input([1, 4096]) for _ in range(readers)], model.weights((4096, columns))
    products = [
        model.node("QLinearMatMul", *model.operands(row), *model.operands(weights), *model.affine(row)) for row in rows
    ]
    session = harness.open(model.output(x, *products))
    assert keeps_26_plans(model, session, capfd) == keeps_all


def in_partitions(partitions, convolutions):
    """A model, and a session of it."""
    model = Model()
    x = model.input([1, 4, "w"])
    for _ in range(partitions):
        for _ in range(convolutions):
            x = model.conv(x, (4, 4, 1))
        x = replace(x, name=model.node("BitwiseNot", x.name))
    return model, sessions.qkiln_session(model.output(x).proto().SerializeToString(), sessions.session_options())


@pytest.mark.parametrize(("partitions", "keeps_all"), [(4, True), (40, False)])
def test_partitions_share_a_limit_on_their_plans(monkeypatch, capfd, partitions, keeps_all):
    """32 MiB hold 18 plans of 40 partitions with 22 steps, though each alone would keep 128."""
    monkeypatch.setenv("QKILN_VERBOSE", "1")
    model, session = in_partitions(partitions, convolutions=20)
    assert keeps_26_plans(model, session, capfd) == keeps_all


def test_partitions_share_equal_reorders(harness, monkeypatch, capfd):
    monkeypatch.setenv("QKILN_VERBOSE", "1")
    model, session = in_partitions(6, convolutions=1)
    feeds = model.feeds(w=9)
    outputs = session.run(None, feeds)
    assert capfd.readouterr().err.count("qkiln: reorder") == 2, "one into channels last, and one out of it"
    harness.assert_exact(model, feeds, outputs)


def test_reorders_that_differ_only_in_their_arithmetic_stay_apart(harness):
    model = Model()
    x = model.conv(model.input([4, 4, 4]), (4, 4, 1))
    scales, zero_points = model.constant([0.5, 1, 2, 4], F32), model.constant([1, 2, 3, 4], U8)
    model.output(model.dequantize(x), model.node("DequantizeLinear", x.name, model.constant(0.25, F32)))
    model.output(*(model.node("DequantizeLinear", x.name, scales, zero_points, axis=axis) for axis in range(3)))
    feeds = model.feeds()
    harness.assert_exact(model, feeds, harness.open(model).run(None, feeds))


def test_weights_scales_and_zero_points_change_between_runs(harness):
    model = Model()
    scale, zero_point, weight_zero_point = model.raw_input([], F32), model.raw_input([], U8), model.raw_input([], U8)
    x = model.node("QuantizeLinear", model.raw_input([1, 4, 6, 6], F32), scale, zero_point)
    weights = model.raw_input([5, 4, 3, 3], U8), model.constant(0.001, F32), weight_zero_point
    y = model.node("QLinearConv", x, scale, zero_point, *weights, scale, zero_point, pads=[1] * 4)
    session = harness.open(model.output(model.node("DequantizeLinear", y, scale, zero_point)))
    feeds = model.feeds() | {scale: np.array(0.05, F32)}
    for name in [*feeds, *feeds]:
        feeds[name] = np.array(feeds[scale] * 1.25, F32) if name == scale else model.feeds()[name]
        harness.assert_exact(model, feeds, session.run(None, feeds))


@pytest.mark.parametrize("threads", [1, 3])
def test_several_callers_share_a_session(harness, threads):
    model = residual_network(Model())
    session = harness.open(model, threads)
    inputs = [model.feeds(n=1, h=40 + 8 * (index % 3), w=48) for index in range(6)]
    expected = [session.run(None, feeds) for feeds in inputs]
    harness.assert_exact(model, inputs[0], expected[0])
    with ThreadPoolExecutor(6) as callers:
        results = callers.map(lambda feeds: session.run(None, feeds), inputs * 20)
        for actual, outputs in zip(results, expected * 20, strict=True):
            assert_same(actual, outputs)


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("isa", ["portable", "sse41", "avx2", "auto"])
def test_every_backend_and_thread_count_gives_the_same_bits(harness, monkeypatch, isa, threads):
    monkeypatch.setenv("QKILN_ISA", isa)
    model = residual_network(Model())
    session = harness.open(model, threads)
    feeds = model.feeds(n=2, h=150, w=130)
    # The first two runs count the threads, and the third relies on the count.
    for _ in range(3):
        harness.assert_exact(model, feeds, session.run(None, feeds))


def test_the_environment_chooses_the_backend(harness, monkeypatch):
    monkeypatch.setenv("QKILN_ISA", "portable")
    assert " on portable: " in harness.check(residual_network(Model()), n=1, h=8, w=8).log
    monkeypatch.setenv("QKILN_ISA", "pentium")
    with pytest.raises(Exception, match="pentium"):
        harness.open(residual_network(Model()))


@pytest.mark.parametrize(
    ("sizes", "message"),
    [({"c": 5, "h": 6}, "the weights are for 4 channels"), ({"c": 4, "h": 2}, "smaller than the kernel")],
)
def test_bad_shape_fails_one_run_only(harness, sizes, message):
    model = Model()
    session = harness.open(model.output(model.conv(model.input([1, "c", "h", 6]), (4, 4, 3, 3))))
    with pytest.raises((InvalidArgument, RuntimeError), match=message):
        session.run(None, model.feeds(**sizes))
    feeds = model.feeds(c=4, h=6)
    harness.assert_exact(model, feeds, session.run(None, feeds))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Concat", ["input1"], {"axis": 1}, "other inputs of a Concat"),
        ("Reshape", [[-1, 7]], {}, "another number of elements"),
        ("Split", [[2, 2]], {"outputs": 2}, "do not add up"),
        ("Squeeze", [[0]], {}, "size is not 1"),
    ],
)
def test_shape_that_does_not_fit_an_operator_is_an_error(harness, op, inputs, attributes, message):
    model = Model()
    x, _ = model.input(["a", 4], S8), model.input(["b", 4], S8)
    results = model.node(op, x.name, *inputs, **attributes)
    session = harness.open(model.output(*np.atleast_1d(results).tolist()))
    with pytest.raises((InvalidArgument, RuntimeError), match=message):
        session.run(None, model.feeds(a=3, b=2))
