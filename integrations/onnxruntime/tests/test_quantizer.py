"""A network as ONNX Runtime's own quantization tool writes it, in each of its forms."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import reference
import sessions
from conftest import assert_same
from models import F32, Model


def float_network(model):
    def conv(x, shape, **attributes):
        weights = model.values(shape, F32) / np.sqrt(16 * np.prod(shape[1:]))
        return model.node(
            "Conv", x, model.constant(weights, F32), model.constant(weights.sum((1, 2, 3)), F32), **attributes
        )

    x = model.node("Relu", conv(model.raw_input(["n", 3, 20, 20], F32), (16, 3, 3, 3), strides=[2, 2]))
    x = model.node("MaxPool", x, kernel_shape=[2, 2])
    y = conv(x, (16, 1, 3, 3), group=16, pads=[1] * 4)
    y = conv(model.node("Clip", y, model.constant(0, F32), model.constant(6, F32)), (16, 16, 1, 1))
    x = model.node("Concat", model.node("Relu", model.node("Add", x, y)), conv(x, (8, 16, 1, 1)), axis=1)
    x = model.node("Reshape", model.node("GlobalAveragePool", x), [-1, 24])
    x = model.node("Gemm", x, *(model.constant(model.values(shape, F32), F32) for shape in ((10, 24), 10)), transB=1)
    model.outputs.append(helper.make_tensor_value_info(x, TensorProto.FLOAT, ["n", 10]))
    return model


class Samples(quantization.CalibrationDataReader):
    def __init__(self, model):
        self.samples = iter([model.feeds(n=4)])

    def get_next(self):
        return next(self.samples, None)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "activations"),
    [
        (QuantFormat.QDQ, QuantType.QInt8),
        (QuantFormat.QDQ, QuantType.QUInt8),
        (QuantFormat.QOperator, QuantType.QUInt8),
    ],
)
def test_statically_quantized_network_is_one_partition(harness, tmp_path, form, activations, per_channel):
    model = float_network(Model(opset=17))
    source, result = tmp_path / "float.onnx", tmp_path / "quantized.onnx"
    onnx.save(model.proto(), source)
    quantization.quantize_static(
        source, result, Samples(model), quant_format=form, activation_type=activations, per_channel=per_channel
    )
    quantized, feeds = onnx.load(result), model.feeds(n=3)
    outcome = harness.run(quantized, feeds)
    assert (outcome.partitions, outcome.others) == (1, []), outcome.reasons
    exact = sessions.cpu_session(reference.unsigned(quantized).SerializeToString(), sessions.session_options())
    assert_same(outcome.outputs, exact.run(None, feeds))
