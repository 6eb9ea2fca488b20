"""The programs in examples/, and the code in the manual."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import sessions
from models import F32, Model

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def classifier(tmp_path):
    """A model.onnx with ten classes, a photo.png and a labels.txt."""
    model = Model()
    x = model.conv(model.quantize(model.raw_input([1, 3, 16, 16], F32)), (10, 3, 16, 16), scale=0.01)
    model.output(model.dequantize(model.in_floats("Flatten", x)))
    onnx.save(model.proto(), tmp_path / "model.onnx")
    Image.fromarray(model.values((30, 40, 3), np.uint8)).save(tmp_path / "photo.png")
    (tmp_path / "labels.txt").write_text("".join(f"thing {index}\n" for index in range(10)))
    return model


def run(folder, *command):
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.usefixtures("classifier")
def test_classify_prints_both_providers(tmp_path, plugin):
    command = sys.executable, EXAMPLES / "classify.py", "--plugin", plugin.resolve(), "--labels", "labels.txt"
    result = run(tmp_path, *command, "model.onnx", "photo.png")
    block = r"ExecutionProvider: [\d.]+ ms\n(  +-?[\d.]+  thing \d\n){5}"
    assert re.fullmatch(f"Qkiln{block}CPU{block}", result.stdout), result.stderr

    result = run(tmp_path, *command, "model.onnx", "labels.txt")
    assert (result.returncode, result.stdout) == (2, "")
    assert "labels.txt" in result.stderr


@pytest.mark.usefixtures("classifier")
@pytest.mark.parametrize(("word", "status"), [("thing", 0), ("cat", 1)])
def test_check_models_judges_the_top_class(tmp_path, plugin, word, status):
    command = sys.executable, EXAMPLES / "check_models.py", "--plugin", plugin.resolve(), "--labels", "labels.txt"
    result = run(tmp_path, *command, "model.onnx", "--rounds", "1", "--photos", f"photo.png={word}")
    assert (result.returncode, result.stdout.count("FAIL")) == (status, status), result.stdout + result.stderr


def test_cpp_example(request, harness, tmp_path, plugin, classifier):
    program = request.config.getoption("--cpp-example")
    if program is None:
        pytest.skip("--cpp-example is not given")
    result = run(tmp_path, program.resolve(), plugin.resolve(), "model.onnx")
    assert re.search(r"qkiln: takes (\d+) of \1 nodes; partitions: 1", result.stderr), result.stderr
    [expected] = harness.open(classifier).run(None, {"input0": np.ones((1, 3, 16, 16), F32)})
    np.testing.assert_allclose([float(line) for line in result.stdout.split()], expected.ravel(), rtol=1e-5)


@pytest.mark.usefixtures("classifier")
def test_python_in_the_manual(request, tmp_path, plugin):
    package = tmp_path / "onnxruntime_ep_qkiln"
    shutil.copytree(Path(sessions.onnxruntime_ep_qkiln.__file__).parent, package)
    shutil.copy(plugin, package)
    programs = re.findall(r"```python\n(.*?)```", request.config.getoption("--manual").read_text(), re.DOTALL)
    assert len(programs) == 2
    for program in programs:
        result = run(tmp_path, sys.executable, "-c", program + "print(session.get_providers()[0])")
        assert result.stdout == "QkilnExecutionProvider\n", result.stderr
