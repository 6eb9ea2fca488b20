"""Nodes inside If, Loop and Scan. A merged decoder has all its products in the branches of one If."""

from dataclasses import replace

import numpy as np
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper

import sessions
from models import F32, U8, Model
from test_options import resident_mib

SHAPE = [1, 4, 6, 6]
WEIGHTS = (4, 4, 3, 3)
CAN_NEST = tuple(map(int, ort.__version__.split(".")[:3])) >= (1, 24, 4)
nested = pytest.mark.skipif(not CAN_NEST, reason="this ONNX Runtime refuses partitions in nested graphs")
dropping = pytest.mark.parametrize("drop", [False, True], ids=["keeping", "dropping"])


def graph_of(model, build, inputs=(), own_constants=False):
    """What `build` adds to the model, as a graph of its own. It returns each output's name and type."""
    nodes, constants = len(model.nodes), len(model.constants)
    outputs = [helper.make_tensor_value_info(name, kind, None) for name, kind in build()]
    own = model.constants[constants:] if own_constants else []
    graph = helper.make_graph(model.nodes[nodes:], "nested", inputs, outputs, own)
    del model.nodes[nodes:], model.constants[len(model.constants) - len(own) :]
    return graph


def either(model, layer, **how):
    """An If on the sign of a new input. The names inside its two branches are the same."""
    condition = model.node("Greater", model.raw_input([], F32), model.constant(0, F32))
    branches = [graph_of(model, lambda: [(layer().name, TensorProto.UINT8)], **how) for _ in range(2)]
    return model.node("If", condition, then_branch=branches[0], else_branch=branches[1])


def convolve(model, x):
    return model.conv(x, WEIGHTS, x.scale, x.zero_point, model.weights(WEIGHTS, U8), pads=[1] * 4)


def test_branch_reads_from_a_partition_and_is_taken_if_it_can_be(harness):
    model = Model()
    x = model.conv(model.input(SHAPE), WEIGHTS)
    model.output(either(model, lambda: convolve(model, x)), model.in_floats("Relu", x))
    if CAN_NEST:
        harness.check(model, 2, ["Greater", "If"])
    else:
        outcome = harness.check(model, 1, ["Greater", "If", "QLinearConv", "Transpose", "Transpose"])
        assert "needs ONNX Runtime 1.24.4" in outcome.log


@nested
@dropping
@pytest.mark.parametrize("own_constants", [False, True])
def test_each_branch_has_its_own_weights(harness, drop, own_constants):
    model = Model()
    x = model.input(SHAPE, zero_point=120)
    model.output(either(model, lambda: convolve(model, x), own_constants=own_constants))
    source = model.proto().SerializeToString()
    session = sessions.qkiln_session(source, sessions.session_options(), strict=True, drop_initializers=drop)
    for sign in (1, -1, 1):
        feeds = model.feeds() | {"input1": np.array(sign, F32)}
        harness.assert_exact(model, feeds, session.run(None, feeds))


@nested
def test_branches_share_the_weights_of_the_outer_graph():
    model = Model()
    x, weights = model.input([1, 4096]), model.weights((4096, 4096))

    def product():
        return replace(
            x, name=model.node("QLinearMatMul", *model.operands(x), *model.operands(weights), *model.affine(x))
        )

    source, feeds = model.output(either(model, product)).proto().SerializeToString(), model.feeds()
    session = sessions.qkiln_session(source, sessions.session_options(), strict=True)
    session.run(None, feeds | {"input1": np.array(1, F32)})
    before = resident_mib()
    session.run(None, feeds | {"input1": np.array(-1, F32)})
    assert resident_mib() - before < 8, "a second packing takes 16 MiB"


@nested
@dropping
def test_loop_whose_tensor_grows(harness, drop):
    model = Model()
    x = model.input(SHAPE, zero_point=120)
    kinds = {"turn": TensorProto.INT64, "going": TensorProto.BOOL, "carried": TensorProto.UINT8}
    inputs = [
        helper.make_tensor_value_info(name, kind, None if name == "carried" else []) for name, kind in kinds.items()
    ]

    def body():
        grown = model.node("Concat", convolve(model, replace(x, name="carried")).name, x.name, axis=2)
        return [(model.node("Identity", "going"), TensorProto.BOOL), (grown, TensorProto.UINT8)]

    graph = graph_of(model, body, inputs)
    model.output(model.node("Loop", model.constant(3, np.int64), model.constant(True, bool), x.name, body=graph))
    outcome = harness.check(model, 1, ["Identity", "Loop"], settings={"drop_initializers": drop})
    assert outcome.outputs[0].shape == (1, 4, 24, 6)


@nested
def test_scan(harness):
    model = Model()
    x = model.input([5, *SHAPE], zero_point=120)
    inputs = [helper.make_tensor_value_info("frame", TensorProto.UINT8, SHAPE)]
    graph = graph_of(model, lambda: [(convolve(model, replace(x, name="frame")).name, TensorProto.UINT8)], inputs)
    harness.check(model.output(model.node("Scan", x.name, body=graph, num_scan_inputs=1)), 1, ["Scan"])


@nested
def test_other_operators_graph_waits_until_onnx_runtime_has_made_a_loop_of_it(harness):
    model = Model()
    x = model.input(SHAPE, zero_point=120)
    inputs = [helper.make_tensor_value_info("item", TensorProto.UINT8, SHAPE)]
    graph = graph_of(model, lambda: [(convolve(model, replace(x, name="item")).name, TensorProto.UINT8)], inputs)
    items = model.node("SequenceMap", model.node("SequenceConstruct", x.name, x.name), body=graph)
    feeds = model.output(model.node("ConcatFromSequence", items, axis=0)).feeds()
    outcome = harness.run(model.proto(), feeds)
    harness.assert_exact(model, feeds, outcome.outputs)
    assert "it is inside a SequenceMap" in outcome.log
    assert (outcome.partitions, "QLinearConv" in outcome.others) == (1, False)
