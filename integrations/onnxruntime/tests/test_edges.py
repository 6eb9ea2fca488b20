"""Models and inputs at the edge of what is legal. Where the CPU provider runs one, so does qkiln."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper

import sessions
from conftest import assert_same
from models import F32, S8, U8, Model, Tensor, residual_network

SHAPE = [1, 4, 6, 6]
WEIGHTS = (4, 4, 3, 3)


def on_cpu(model, feeds):
    return sessions.cpu_session(model.proto().SerializeToString(), sessions.session_options()).run(None, feeds)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(
    ("size", "window"),
    [
        (3, {"kernel_shape": [4, 4], "strides": [4, 4]}),
        (1, {"kernel_shape": [2, 2], "strides": [2, 2]}),
        (2, {"kernel_shape": [5, 5], "strides": [2, 2], "pads": [1] * 4}),
        (2, {"kernel_shape": [9, 9], "strides": [9, 9], "ceil_mode": 1}),
        (2, {"kernel_shape": [3, 3]}),
    ],
)
def test_window_larger_than_its_input(harness, op, size, window):
    model = Model(opset=18)
    model.output(model.in_floats(op, model.input([2, 8, "s", "s"]), **window))
    feeds = model.feeds(s=size)
    assert_same(harness.open(model).run(None, feeds), on_cpu(model, feeds))


@pytest.mark.parametrize("scale", [0, -0.5, 1e-45, np.inf, np.nan])
@pytest.mark.parametrize("per_axis", [False, True])
def test_conversions_with_any_scale_that_the_graph_computes(harness, scale, per_axis):
    model = Model()
    shape = [4] if per_axis else []
    scales, zero_point = model.raw_input(shape, F32), model.constant(np.full(shape, 9), U8)
    x, stored = model.raw_input(SHAPE, F32), model.raw_input(SHAPE, U8)
    model.output(
        model.node("QuantizeLinear", x, scales, zero_point), model.node("DequantizeLinear", stored, scales, zero_point)
    )
    session = harness.open(model)
    for first in (0.1, scale, 0.2):
        feeds = model.feeds() | {scales: np.array([first, 1, 2, 3] if per_axis else first, F32)}
        each = feeds[scales].reshape(-1, 1, 1)
        with np.errstate(all="ignore"):
            steps = np.nan_to_num(np.rint(feeds[x] / each), nan=0)
            expected = [np.clip(steps + 9, 0, 255).astype(U8), (feeds[stored].astype(F32) - 9) * each]
        assert_same(session.run(None, feeds), expected)


@pytest.mark.parametrize("scales", [(0, 1), (1, 0), (np.inf, 1), (1, np.inf), (1e30, 1e-30), (0, 0), (np.nan, 1)])
def test_convolution_with_any_scale_that_the_graph_computes(harness, scales):
    model = Model()
    x, weights = model.input(SHAPE, zero_point=128), model.weights(WEIGHTS)
    src, dst, zero_point = model.raw_input([], F32), model.raw_input([], F32), model.affine(x)[1]
    y = model.node("QLinearConv", x.name, src, zero_point, *model.operands(weights), dst, zero_point)
    model.output(y, model.node("ConvInteger", x.name, weights.name, zero_point))
    feeds = model.feeds() | {src: np.array(scales[0], F32), dst: np.array(scales[1], F32)}
    stored, sums = harness.open(model).run(None, feeds)
    with np.errstate(all="ignore"):
        steps = np.nan_to_num(sums.astype(F32) * (feeds[src] * F32(weights.scale) / feeds[dst]), nan=0)
    assert_same([stored], [np.clip(np.rint(steps) + 128, 0, 255).astype(U8)])


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("bias", [2**31 - 1, -(2**31)])
def test_bias_at_the_end_of_s32_does_not_wrap(harness, bias, is_constant):
    model = Model()
    x, weights = model.input(SHAPE, scale=2**-5, zero_point=128), model.weights(WEIGHTS, scale=2**-24)
    name = model.constant([bias] * 4, np.int32) if is_constant else model.raw_input([4], np.int32)
    real = model.node("Conv", *map(model.dequantize, (x, weights, Tensor(name, np.int32, 2**-29, 0))))
    model.output(model.quantize(real, scale=0.25, zero_point=128))
    feeds = model.feeds() | ({} if is_constant else {name: np.full(4, bias, np.int32)})
    [y] = harness.open(model).run(None, feeds)
    assert set(y.ravel()) == {128 + 16 * np.sign(bias)}


@pytest.mark.parametrize("scale", [0, 1e-40, -0.001])
def test_dead_or_negative_channel_is_taken(harness, scale):
    model = Model()
    weights = model.weights(WEIGHTS, axis=0)
    weights.scale[2] = scale
    harness.check_near(model.output(model.quantize(model.float_conv(model.input(SHAPE), WEIGHTS, weights))))


def test_conversions_of_onnx_runtimes_own_domain(harness):
    model = Model()
    feeds = model.output(model.quantize(model.float_conv(model.input(SHAPE), WEIGHTS))).feeds()
    proto = model.proto()
    for node in proto.graph.node:
        node.domain = "com.microsoft" if node.op_type.endswith("Linear") else ""
    outcome = harness.run(proto, feeds)
    assert (outcome.partitions, outcome.others) == (1, [])
    harness.assert_exact(model, feeds, outcome.outputs)


@pytest.mark.parametrize("suffix", [".onnx", ".ort"])
def test_model_saved_at_the_default_level(harness, tmp_path, suffix):
    model = residual_network(Model())
    model.output(model.in_floats("AveragePool", model.conv(model.input([1, 4, 8, 9]), WEIGHTS), kernel_shape=[2, 3]))
    options = sessions.session_options()
    options.optimized_model_filepath = str(tmp_path / f"saved{suffix}")
    sessions.cpu_session(model.proto().SerializeToString(), options)
    assert b"channels_last" in (tmp_path / f"saved{suffix}").read_bytes()
    options = sessions.session_options()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    feeds = model.feeds(n=2, h=11, w=14)
    harness.assert_exact(model, feeds, sessions.qkiln_session(tmp_path / f"saved{suffix}", options).run(None, feeds))


def with_stale_shapes(model):
    """As when an input is made dynamic by editing it: the inner tensors keep their old shapes."""
    proto = onnx.shape_inference.infer_shapes(model.proto())
    for value in (proto.graph.input[0], proto.graph.output[0]):
        for axis, size in enumerate(value.type.tensor_type.shape.dim):
            size.dim_param = f"{value.name}_{axis}"
    return proto


def test_stale_size_does_not_make_an_average_global(harness):
    model = Model(opset=18)
    model.output(
        model.in_floats(
            "AveragePool", model.conv(model.input([1, 4, 9, 9]), WEIGHTS), kernel_shape=[7, 7], strides=[7, 7]
        )
    )
    feeds = {"input0": model.values([1, 4, 16, 16], U8)}
    proto = with_stale_shapes(model)
    [y] = harness.run(proto, feeds).outputs
    model.inputs[0].CopyFrom(proto.graph.input[0])
    assert y.shape == (1, 4, 2, 2)
    harness.assert_exact(model, feeds, [y])


def test_stale_channels_still_broadcast(harness):
    model = Model()
    real = model.dequantize(model.in_floats("Relu", model.input(SHAPE)))
    model.output(
        model.quantize(
            model.node("Mul", real, model.constant([[[1]], [[2]], [[4]], [[8]]], F32)), scale=0.376, zero_point=0
        )
    )
    proto, feeds = with_stale_shapes(model), {"input0": model.values([1, 1, 6, 6], U8) & 0xF8 | 3}
    outcome = harness.run(proto, feeds)
    assert outcome.others == []
    steps = np.maximum(feeds["input0"].astype(int) - 11, 0) * np.reshape([1, 2, 4, 8], (4, 1, 1)) // 8
    assert_same(outcome.outputs, [steps.astype(U8)])


def test_stale_rank_is_an_error_and_not_another_result(harness):
    model = Model()
    bounds = model.constant(np.reshape([50, 100, 150, 200], (4, 1, 1)), U8)
    clamped = model.node("Min", model.node("BitwiseNot", model.input([4] * 4).name), bounds)
    proto = onnx.shape_inference.infer_shapes(model.output(clamped, model.conv(model.input(SHAPE), WEIGHTS)).proto())
    proto.graph.input[0].type.tensor_type.ClearField("shape")
    with pytest.raises(Exception, match="declares another number of axes"):
        harness.run(proto, model.feeds() | {"input0": model.values([4] * 3, U8)})


@pytest.mark.parametrize("end", [2**31 - 1, 2**63 - 1, -(2**63), 2**62])
@pytest.mark.parametrize("step", [1, -1, 2**63 - 1, -(2**63) + 1])
def test_slice_to_the_ends_of_the_integers(harness, end, step):
    model = Model()
    harness.check(model.output(model.node("Slice", model.input([6]).name, [3], [end], [0], [step])))


def test_input_of_more_axes_than_a_reorder_takes(harness):
    model = Model()
    model.output(model.node("Transpose", model.quantize(model.raw_input(None, F32)).name))
    feeds = {"input0": model.values([2, 1, 3, 2, 2, 1, 2, 3, 2, 2], F32)}
    assert_same(harness.open(model).run(None, feeds), on_cpu(model, feeds))


def test_resize_and_softmax_of_very_long_rows(harness):
    model = Model()
    x = model.input([1, 1, "t"])
    model.output(
        model.node("Resize", x.name, "", model.constant([1, 1, 2], F32)), model.node("Softmax", model.dequantize(x))
    )
    feeds = model.feeds(t=2**23 + 2)
    resized, probabilities = harness.open(model).run(None, feeds)
    assert resized.shape == (1, 1, 2**24 + 4)
    np.testing.assert_array_equal(resized[..., : 2**23], np.repeat(feeds["input0"][..., : 2**22], 2, axis=2))
    assert probabilities.sum(dtype=float) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("which", ["weights", "bias", "scale"])
def test_supplied_initializer_replaces_the_files(harness, which):
    model = Model()
    model.output(model.conv(model.input(SHAPE), WEIGHTS))
    in_file, feeds = model.proto(), model.feeds()
    name = model.nodes[0].input[{"weights": 3, "scale": 4, "bias": 8}[which]]
    constant = next(each for each in model.constants if each.name == name)
    supplied = numpy_helper.to_array(constant)[::-1].copy()
    constant.CopyFrom(numpy_helper.from_array(supplied, name))
    value = ort.OrtValue.ortvalue_from_numpy(supplied)
    results = []
    for dropped in "01":
        options = sessions.session_options()
        options.add_initializer(name, value)
        results.append(harness.run(in_file, feeds, options=options, drop_initializers=dropped).outputs)
    harness.assert_exact(model, feeds, results[0])
    assert_same(results[1], harness.run(in_file, feeds).outputs)
    assert not np.array_equal(*results)


def test_s8_weights_that_change_serve_every_shape(harness):
    model = Model()
    weights = replace(model.weights(WEIGHTS), name=model.raw_input(list(WEIGHTS), S8))
    session = harness.open(model.output(model.conv(model.input([1, 4, "h", 6]), WEIGHTS, weights=weights)))
    for height in (5, 6, 5, 6):
        feeds = model.feeds(h=height)
        harness.assert_exact(model, feeds, session.run(None, feeds))
