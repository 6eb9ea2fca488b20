"""Rewrites of a model that make ONNX Runtime's own kernels an exact reference."""

import copy

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from sessions import Array


def shifted_to_unsigned(array: Array) -> Array:
    return np.asarray(array.astype(np.int16) + 128, np.uint8) if array.dtype == np.int8 else array


def unsigned(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same model with 128 added to every s8 value, zero points included.

    Without VNNI, ONNX Runtime's u8 x s8 kernels saturate, and it leaves some s8 operators in floats. Its u8 x u8
    kernels are exact.
    """
    model = copy.deepcopy(model)
    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.INT8:
            tensor.CopyFrom(numpy_helper.from_array(shifted_to_unsigned(numpy_helper.to_array(tensor)), tensor.name))
    for value in (*model.graph.input, *model.graph.output, *model.graph.value_info):
        if value.type.tensor_type.elem_type == TensorProto.INT8:
            value.type.tensor_type.elem_type = TensorProto.UINT8
    return model


def up_to_logits(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model without its last Softmax, which would hide small differences, and without what follows that."""
    softmaxes = [node for node in model.graph.node if node.op_type == "Softmax"]
    if not softmaxes:
        return model
    logits = softmaxes[-1].input[0]
    needed, nodes = {logits}, []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    graph = helper.make_graph(
        nodes[::-1],
        model.graph.name,
        [value for value in model.graph.input if value.name in needed],
        [helper.make_tensor_value_info(logits, TensorProto.FLOAT, None)],
        [tensor for tensor in model.graph.initializer if tensor.name in needed],
    )
    return helper.make_model(graph, ir_version=model.ir_version, opset_imports=model.opset_import)
