"""Whole networks give the same bytes on processors that this one is not, under QEMU."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sessions
from models import F32, S8, U8, Model, residual_network
from test_elementwise import batch_normalization, quantize

RUN = """
import sys, pathlib, numpy, sessions
sessions.register(pathlib.Path(sys.argv[1]))
for model in pathlib.Path(sys.argv[2]).glob("*.onnx"):
    session = sessions.qkiln_session(model, sessions.session_options())
    outputs = session.run(None, dict(numpy.load(model.with_suffix(".npz"))))
    model.with_suffix(".bin").write_bytes(b"".join(output.tobytes() for output in outputs))
"""


def segmenter(model, dtype):
    """One of each operation whose bits could come from the processor or from libm."""

    def then(op, *inputs, scale=0.061, **attributes):
        return quantize(model, model.node(op, *inputs, **attributes), dtype, scale)

    real = model.dequantize
    x = quantize(model, model.raw_input([1, 3, 20, 24], F32), dtype)
    x = then("Mish", real(quantize(model, model.float_conv(x, (16, 3, 3, 3), strides=[2, 2]), dtype)))
    gate = then("Sigmoid", real(then("GlobalAveragePool", real(x), scale=0.01)), scale=0.01)
    x = then("Gelu", real(then("Mul", real(x), real(gate), scale=0.03)), scale=0.03)
    x = quantize(model, batch_normalization(model, real(x), 16), dtype)
    x = then("AveragePool", real(x), kernel_shape=[2, 2])
    x = then("ConvTranspose", real(x), real(model.weights((16, 8, 4, 4))), strides=[2, 2])
    x = then("LayerNormalization", real(x), model.constant(model.values([22], F32) / 4, F32))
    x = then("Resize", real(x), "", model.constant([1, 1, 1.5, 2], F32), mode="linear")
    return model.output(x, model.node("Softmax", real(x), axis=1))


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs Debian's qemu-user")
@pytest.mark.parametrize("cpu", ["Haswell", "Nehalem"])
def test_same_bytes(harness, plugin, tmp_path, cpu):
    models = {"u8": segmenter(Model(), U8), "s8": segmenter(Model(), S8), "residual": residual_network(Model())}
    expected = {}
    for name, model in models.items():
        feeds = model.feeds(n=1, h=17, w=21)
        (tmp_path / f"{name}.onnx").write_bytes(model.proto().SerializeToString())
        np.savez(tmp_path / name, **feeds)
        outputs = harness.open(model).run(None, feeds)
        assert np.unique(outputs[0]).size > 20
        expected[name] = b"".join(output.tobytes() for output in outputs)
    command = ["qemu-x86_64", "-cpu", cpu, sys.executable, "-c", RUN, plugin.resolve(), tmp_path]
    # NumPy runs there too, and a setting for the real processor would give it instructions that the emulated one lacks.
    environment = os.environ | {"OPENBLAS_CORETYPE": cpu}
    subprocess.run(command, check=True, cwd=Path(sessions.__file__).parent, env=environment)
    assert {name: (tmp_path / f"{name}.bin").read_bytes() for name in models} == expected
