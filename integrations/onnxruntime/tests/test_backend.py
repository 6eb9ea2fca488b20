"""ONNX's own backend tests, from Debian's libonnx-testdata."""

from pathlib import Path

import onnx
import pytest
from onnx import numpy_helper

from conftest import assert_same

CASES = Path("/usr/share/libonnx-testdata/data/node")

# These are taken with every operand as an input, as ONNX wrote them.
ALWAYS_TAKEN = [
    "basic_convinteger",
    "convinteger_with_padding",
    "convinteger_without_padding",
    "qlinearconv",
    "quantizelinear",
    "quantizelinear_axis",
    "dequantizelinear",
    "dequantizelinear_axis",
    "maxpool_2d_uint8",
    "clip_default_int8_inbounds",
    "qlinearmatmul_2D",
    "qlinearmatmul_3D",
    "matmulinteger",
    "dynamicquantizelinear",
    "dynamicquantizelinear_max_adjusted",
    "dynamicquantizelinear_min_adjusted",
]
TAKEN_WITH_CONSTANTS = ["clip_default_int8_min", "clip_default_int8_max"]
NEVER_TAKEN = ["add_uint8", "basic_conv_with_padding"]


def run_case(harness, name, constants):
    folder = CASES / f"test_{name}"
    model = onnx.load(folder / "model.onnx")

    def read(kind, values):
        paths = (folder / "test_data_set_0" / f"{kind}_{index}.pb" for index in range(len(values)))
        return {v.name: numpy_helper.to_array(onnx.load_tensor(p)) for v, p in zip(values, paths, strict=True)}

    feeds = read("input", model.graph.input)
    if constants:
        model.ir_version = max(model.ir_version, 4)
        for value in model.graph.input[1:]:
            model.graph.initializer.append(numpy_helper.from_array(feeds.pop(value.name), value.name))
        del model.graph.input[1:]
    outcome = harness.run(model, feeds)
    assert_same(outcome.outputs, read("output", model.graph.output).values())
    return outcome


@pytest.mark.parametrize("name", ALWAYS_TAKEN)
def test_taken_with_operands_as_inputs(harness, name):
    outcome = run_case(harness, name, constants=False)
    assert (outcome.partitions, outcome.others) == (1, [])


@pytest.mark.parametrize("name", ALWAYS_TAKEN + TAKEN_WITH_CONSTANTS)
def test_taken_with_operands_as_constants(harness, name):
    outcome = run_case(harness, name, constants=True)
    assert (outcome.partitions, outcome.others) == (1, [])


@pytest.mark.parametrize("name", [*TAKEN_WITH_CONSTANTS, *NEVER_TAKEN])
def test_the_rest_pass_on_onnx_runtime(harness, name):
    outcome = run_case(harness, name, constants=False)
    assert outcome.partitions == 0
    assert "is left to ONNX Runtime: " in outcome.log
