"""Dynamically quantized layers, and products of two activations."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantType

import reference
import sessions
from conftest import assert_same
from models import F32, S8, U8, Model


def quantized(model, folder, **options):
    proto = onnx.shape_inference.infer_shapes(model.proto())
    del proto.opset_import[1:]
    onnx.save(proto, folder / "float.onnx")
    quantization.quantize_dynamic(folder / "float.onnx", folder / "dynamic.onnx", **options)
    return onnx.load(folder / "dynamic.onnx")


def exact_outputs(proto, feeds):
    return sessions.cpu_session(reference.unsigned(proto).SerializeToString(), sessions.session_options()).run(
        None, feeds
    )


def linear(model, x, inputs, outputs):
    product = model.node("MatMul", x, model.constant(model.values((inputs, outputs), F32) / 30, F32))
    return model.node("Add", model.constant(model.values(outputs, F32), F32), product)


def encoder():
    model = Model(opset=20)
    x = model.raw_input(["n", "t", 24], F32)
    q, k, v = (linear(model, x, 24, 24) for _ in range(3))
    scores = model.node("MatMul", q, model.node("Transpose", k, perm=[0, 2, 1]))
    mixed = model.node("MatMul", model.node("Softmax", scores), v)
    return model.output(linear(model, model.node("Gelu", linear(model, mixed, 24, 70)), 70, 24))


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weight_type", [QuantType.QInt8, QuantType.QUInt8])
def test_each_layer_is_one_step_and_the_floats_stay(harness, tmp_path, weight_type, per_channel):
    model = encoder()
    proto, feeds = quantized(model, tmp_path, weight_type=weight_type, per_channel=per_channel), model.feeds(n=2, t=9)
    outcome = harness.run(proto, feeds)
    assert_same(outcome.outputs, exact_outputs(proto, feeds))
    assert sorted(outcome.others) == ["FusedMatMul", "Gelu", "MatMul", "Softmax"], "ONNX Runtime still fuses"
    assert (outcome.partitions, outcome.operations) == (3, 5 + 3), "five products share three quantizations"


def test_model_that_the_cpu_provider_has_fused_and_saved(harness, tmp_path):
    model = encoder()
    options = sessions.session_options()
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    sessions.cpu_session(quantized(model, tmp_path).SerializeToString(), options)
    saved, feeds = onnx.load(tmp_path / "saved.onnx"), model.feeds(n=1, t=5)
    assert {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"} <= {node.op_type for node in saved.graph.node}
    outcome = harness.run(saved, feeds, strict=True)
    assert_same(outcome.outputs, exact_outputs(onnx.load(tmp_path / "dynamic.onnx"), feeds))


def test_both_operands_quantized_as_the_model_runs(harness, tmp_path):
    model = encoder()
    proto = quantized(model, tmp_path, extra_options={"MatMulConstBOnly": False})
    session = sessions.qkiln_session(proto.SerializeToString(), sessions.session_options(), strict=True)
    for _ in range(3):
        feeds = model.feeds(n=2, t=9)
        assert_same(session.run(None, feeds), exact_outputs(proto, feeds))


@pytest.mark.parametrize("gain", [0, 1e-42, 1, 1e30])
@pytest.mark.parametrize(("shape", "group"), [((6, 4, 3, 3), 1), ((4, 1, 3, 3), 4)])
def test_convolution(harness, tmp_path, shape, group, gain):
    model = Model()
    weights, bias = (model.constant(model.values(each, F32), F32) for each in (shape, shape[0]))
    model.output(model.node("Conv", model.raw_input([2, 4, 7, 9], F32), weights, bias, pads=[1] * 4, group=group))
    proto, feeds = quantized(model, tmp_path), {name: x * F32(gain) for name, x in model.feeds().items()}
    outcome = harness.run(proto, feeds)
    assert (outcome.partitions, outcome.others, outcome.operations) == (1, [], 2)
    assert_same(outcome.outputs, exact_outputs(proto, feeds))


def with_floored_bias(shared=True, bias_shape=(1, -1, 1), also=None):
    """A convolution that adds its bias in integers. The tensor that `also` names is an output too."""
    model = Model()
    x, scale, zero_point = model.node("DynamicQuantizeLinear", model.raw_input([2, 4, 8], F32), outputs=3)
    weight_scale = model.constant(0.003, F32)
    sums = model.node("ConvInteger", x, model.weights((6, 4, 3), U8).name, zero_point, model.constant(70, U8))
    product = model.node("Mul", scale, weight_scale)
    divisor = product if shared else model.node("Mul", scale, weight_scale)
    floor = model.node("Floor", model.node("Div", model.constant(model.values(6, F32), F32), divisor))
    bias = model.node("Reshape", model.node("Cast", floor, to=onnx.TensorProto.INT32), model.constant(bias_shape, "i8"))
    y = model.node("Mul", model.node("Cast", model.node("Add", sums, bias), to=onnx.TensorProto.FLOAT), product)
    return model.output(y, *{None: [], "floor": [floor], "product": [product]}[also])


@pytest.mark.parametrize("shared", [True, False])
def test_bias_that_is_floored_on_each_run(harness, shared):
    model = with_floored_bias(shared)
    outcome = harness.run(model.proto(), model.feeds(), optimize=False)
    assert (outcome.partitions, outcome.others, outcome.operations) == (1, [], 3)
    session = harness.open(model)
    # With the smallest gains, the bias is beyond s32 or infinite.
    for gain in (1, 40, 0, 1e-6, 1e-42):
        feeds = {name: x * F32(gain) for name, x in model.feeds().items()}
        assert_same(session.run(None, feeds), exact_outputs(model.proto(), feeds))


@pytest.mark.parametrize("change", [{"bias_shape": (1, 1, -1)}, {"also": "floor"}, {"also": "product"}])
def test_floored_addend_that_is_no_bias_or_is_shared_is_left(harness, change):
    model = with_floored_bias(**change)
    feeds = model.feeds()
    outcome = harness.run(model.proto(), feeds)
    assert {"Floor", "Add"} <= set(outcome.others)
    assert "ConvInteger" not in outcome.others
    assert_same(outcome.outputs, exact_outputs(model.proto(), feeds))


@pytest.mark.parametrize("addend", [(3, 1), (1, 1, 5), (3, 5)])
def test_an_add_that_is_no_bias_is_left(harness, addend):
    model = Model()
    x, scale, zero_point = model.node("DynamicQuantizeLinear", model.raw_input([3, 8], F32), outputs=3)
    sums = model.node("MatMulInteger", x, model.weights((8, 5), U8).name, zero_point)
    y = model.node("Mul", model.node("Cast", sums, to=onnx.TensorProto.FLOAT), scale)
    harness.check(model.output(model.node("Add", y, model.constant(model.values(addend, F32), F32))), others=["Add"])


SHAPES = [
    ([5, 7], [7, 9]),
    ([2, 3, 5, 7], [2, 3, 7, 9]),
    ([2, 1, 5, 7], [3, 7, 9]),
    ([4, 5, 7], [7, 9]),
    ([7], [4, 7, 9]),
    ([4, 5, 7], [7]),
    ([7], [7]),
    ([0, 5, 7], [7, 9]),
]


@pytest.mark.parametrize("dtype", [U8, S8])
@pytest.mark.parametrize(("first", "second"), SHAPES)
def test_product_of_two_activations(harness, first, second, dtype):
    model = Model()
    middle = 128 if dtype == U8 else 0
    a, b = (model.input(shape, dtype, zero_point=middle + 3) for shape in (first, second))
    y = model.quantize(model.node("MatMul", model.dequantize(a), model.dequantize(b)), dtype, 0.7, middle)
    same = model.node("QLinearMatMul", *model.operands(a), *model.operands(b), *model.affine(y))
    harness.check(model.output(y, same))


def test_product_without_depth_gives_the_zero_point(harness):
    model = Model()
    a, b = model.input([2, "k"]), model.input(["k", 3])
    y = model.quantize(model.node("MatMul", model.dequantize(a), model.dequantize(b)), zero_point=97)
    assert_same(harness.open(model.output(y)).run(None, model.feeds(k=0)), [np.full((2, 3), 97, U8)])


def test_attention_reads_its_heads_where_they_lie(harness):
    model = Model()
    x = model.input([1, "t", 32], zero_point=128)
    q, k = (model.in_floats("Reshape", x, [1, -1, 4, 8]) for _ in range(2))
    q, k = model.in_floats("Transpose", q, perm=[0, 2, 1, 3]), model.in_floats("Transpose", k, perm=[0, 2, 3, 1])
    model.output(model.quantize(model.node("MatMul", model.dequantize(q), model.dequantize(k)), scale=0.7))
    harness.check(model, t=11)
    assert [operator for operator, _ in harness.steps(model, t=11)] == ["MatMul"]
