"""The Python package: `session`, and the command that reports on a model."""

import json
import os
import pty
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import onnxruntime_ep_qkiln as qkiln
import sessions
from models import F32, U8, Model
from onnxruntime_ep_qkiln.__main__ import main
from onnxruntime_ep_qkiln._bits import Distance, distance


def network(ending=None, name="big"):
    """A large convolution and a small one, on images of any size."""
    model = Model()
    x = model.quantize(model.raw_input(["n", 8, "h", None], F32))
    x = model.conv(x, (64, 8, 7, 7), name=name, pads=[3] * 4)
    y = model.dequantize(model.conv(x, (4, 64, 1, 1), name="small", strides=[8, 8]))
    return model.output(model.node(ending, y, name="last") if ending else y)


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs the command on model.onnx in a folder of its own. Gives its status, its output and its errors."""
    monkeypatch.chdir(tmp_path)

    def run(model, *arguments):
        if model:
            onnx.save(model.proto(), "model.onnx")
        monkeypatch.setattr(sys, "argv", ["", "model.onnx", "--seconds", "0", *arguments])
        try:
            main()
        except SystemExit as stop:
            return stop.code, *capfd.readouterr()
        return 0, *capfd.readouterr()

    return run


def report(command, model, *arguments):
    status, output, errors = command(model, "--json", *arguments)
    assert (status, errors) == (0, "")
    return json.loads(output)


def test_names():
    assert qkiln.get_ep_names() == [qkiln.get_ep_name()] == ["QkilnExecutionProvider"]


def test_session_takes_paths_and_bytes_and_does_not_fall_back(tmp_path):
    onnx.save(network().proto(), path := tmp_path / "model.onnx")
    for source in (path, str(path), path.read_bytes()):
        assert qkiln.session(source).get_providers() == [sessions.PROVIDER, "CPUExecutionProvider"]
    with pytest.raises(Exception, match="strict mode refuses"):
        qkiln.session(path, strict=True, leave=["QLinearConv", "MaxPool"])


def test_session_options_serve_again_but_not_with_other_settings():
    source, options = network().proto().SerializeToString(), ort.SessionOptions()
    for _ in range(2):
        assert qkiln.session(source, options, strict=True).get_providers()[0] == sessions.PROVIDER
    with pytest.raises(ValueError, match="already hold qkiln"):
        qkiln.session(source, options)


def test_old_onnxruntime_is_named(monkeypatch):
    monkeypatch.setattr(ort, "__version__", "1.9.2")
    with pytest.raises(ImportError, match=r"1\.24 or later.*This is 1\.9\.2"):
        qkiln.session("model.onnx")


@pytest.mark.parametrize("name", ["big", 'a "quoted" \\ größe'])
def test_report_names_the_slowest_layer_and_accounts_for_all_the_time(command, name):
    # The large layer outlasts any time slice that the system may take from another.
    found = report(command, network("Sin", name), "--size", "h=384", "--size", "input0:3=320")
    assert found["inputs"] == {"input0": [1, 8, 384, 320]}
    assert min(found["qkiln_ms"], found["cpu_ms"]) > 0
    layers, left = found["placement"]["layers"], found["placement"]["left"]
    assert (layers[0]["node"], layers[0]["operator"]) == (name, "QLinearConv")
    assert {group["reason"]: group["operators"] for group in left} == {
        "'...' is needed in f32": {"Sin": 1},
        "it belongs to the node after it, which is left": {"DequantizeLinear": 1},
    }
    assert sum(each["share"] for each in layers + left) == pytest.approx(1)


@pytest.mark.parametrize(
    ("ending", "arguments", "answer", "reason"),
    [
        (None, [], "yes", "Every node runs on qkiln"),
        ("ArgMax", [], "yes", "only move, compare"),
        ("Sin", [], "not promised", "may round Sin otherwise"),
        (None, ["--leave", "QLinearConv"], "no", "saturate without VNNI: 2, such as 'big'"),
    ],
)
def test_verdict(command, ending, arguments, answer, reason):
    status, output, _ = command(network(ending), *arguments)
    assert status == 0
    assert output.splitlines()[-1].startswith(f"The same bits on every processor: {answer}. ")
    assert reason in output


def test_outputs_equal_those_of_the_cpu_provider_where_it_is_exact(command):
    [output] = report(command, network(), "--max-isa", "sse41")["outputs"]
    assert (output["from_precise_cpu"] or output["from_cpu"])["is_equal"]


def test_distance():
    theirs = np.array([1, -8, np.nan, np.inf], F32)
    assert distance(theirs, theirs) == Distance(True, 0, 0, 8)
    assert distance(np.array([1.5, -8, np.nan, 0], F32), theirs) == Distance(False, 0.5, 0.5, 8)
    assert distance(np.array([0], U8), np.array([255], U8)).largest_difference == 255
    assert distance(theirs[:2], theirs) == Distance(False)
    assert distance([{"cat": 0.5}], [{"cat": 0.5}]) == Distance(True)
    assert distance([theirs], [theirs + 1]) == Distance(False)


def test_model_without_quantization_and_with_integer_inputs(command):
    model = Model()
    table = model.constant(model.values((5, 3), F32), F32)
    found = report(command, model.output(model.node("Gather", table, model.raw_input(["n", "t"], np.int64))))
    assert found["inputs"] == {"input0": [1, 64]}
    assert found["placement"]["partitions"] == 0
    assert [left["reason"] for left in found["placement"]["left"]] == ["none of its inputs is quantized"]


def test_inputs_in_any_order_of_bytes_and_axes_give_one_result(command):
    image = Model().values((2, 8, 9, 11), F32)
    np.savez("plain.npz", input0=image)
    np.savez_compressed("odd.npz", input0=np.asfortranarray(image.astype(">f4")))
    plain, odd = (report(command, network(), "--inputs", name) for name in ("plain.npz", "odd.npz"))
    assert plain["inputs"] == {"input0": [2, 8, 9, 11]}
    assert plain["outputs"] == odd["outputs"]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": np.ones((1, 8, 9, 9), F32)}, "it holds the arrays ['x'], but the model's inputs are ['input0']"),
        ({"input0": np.ones((1, 8, 9, 9))}, "'input0' is float64, but the model takes float32"),
        ({"input0": np.ones((1, 7, 9, 9), F32)}, "invalid dimensions"),
        ({"input0": np.array([None])}, "Object arrays cannot be loaded"),
    ],
)
def test_unusable_inputs(command, arrays, cause):
    np.savez("inputs.npz", **arrays)
    status, output, errors = command(network(), "--inputs", "inputs.npz")
    assert (status, output) == (2, "")
    assert "inputs.npz: " in errors
    assert cause in errors


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--inputs", "model.onnx"], "this is not an .npz file"),
        (["--inputs", "absent.npz"], "absent.npz: No such file"),
        (["--size", "w=3"], "no axis 'w'; its symbolic axes are ['n', 'h', 'input0:3']"),
        (["--size", "h=0"], "not a whole number of at least 1"),
        (["--max-isa", "pentium"], "pentium"),
    ],
)
def test_unusable_arguments(command, arguments, cause):
    status, output, errors = command(network(), *arguments)
    assert (status, output) == (2, "")
    assert cause in errors


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "No such file"), (b"", " graph"), (b"not a model", "parsing failed")]
)
def test_unusable_model(command, content, cause):
    if content is not None:
        Path("model.onnx").write_bytes(content)
    status, output, errors = command(None)
    assert (status, output) == (2, "")
    assert errors.startswith("onnxruntime_ep_qkiln: model.onnx: ")
    assert cause in errors


def test_progress_shows_on_a_terminal(command, monkeypatch):
    reader, terminal = pty.openpty()
    with open(terminal, "w") as errors:
        monkeypatch.setattr(sys, "stderr", errors)
        assert command(network())[0] == 0
    assert b"timing..." in os.read(reader, 1000)
    os.close(reader)
