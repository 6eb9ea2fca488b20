"""The provider's options, and the settings of a session that concern it."""

import csv
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import sessions
from models import U8, Model, residual_network

SHAPE = [1, 4, 6, 6]
WEIGHTS = (4, 4, 3, 3)


def devices(provider):
    return [each for each in ort.get_ep_devices() if each.ep_name == provider]


def two_layers(first_name="first"):
    model = Model()
    x = model.in_floats("MaxPool", model.conv(model.input(SHAPE), WEIGHTS, name=first_name), kernel_shape=[2, 2])
    return model.output(model.quantize(model.float_conv(x, WEIGHTS, model.weights(WEIGHTS, U8), name="second")))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("max_issa", "avx2", "option max_issa: there is no such option"),
        ("max_isa", "pentium", "option max_isa: .*pentium"),
        ("cache_bytes", "16M", "not a whole number"),
        ("cache_bytes", "-1", "not a whole number"),
        ("strict", "maybe", "neither 0 nor 1"),
        ("leave", "Conv,Cnov", 'no operator named "Cnov"'),
        ("profile", "/no/such/folder/layers.csv", "cannot write /no/such"),
    ],
)
def test_bad_option_is_an_error(name, value, message):
    options = sessions.session_options()
    options.add_provider_for_devices(devices(sessions.PROVIDER), {name: value})
    with pytest.raises(Exception, match=message):
        ort.InferenceSession(two_layers().proto().SerializeToString(), options, enable_fallback=False)


def test_options_come_before_the_environment(harness, monkeypatch):
    monkeypatch.setenv("QKILN_ISA", "sse41")
    monkeypatch.setenv("QKILN_CACHE_BYTES", "junk")
    model = two_layers()
    assert " on portable: " in harness.run(model.proto(), model.feeds(), max_isa="portable", cache_bytes=0).log


def test_operators_to_leave_and_one_warning(harness):
    model = two_layers()
    outcome = harness.run(model.proto(), model.feeds(), leave="MaxPool")
    assert outcome.partitions == 2
    assert any("MaxPool" in op for op in outcome.others)
    assert "may vary" not in outcome.log

    outcome = harness.run(model.proto(), model.feeds(), leave="Conv, QLinearConv")
    [warning] = [line for line in outcome.log.splitlines() if "[W:" in line and "qkiln" in line]
    assert "may vary with the processor: 2. The first is QLinearConv 'first" in warning


@pytest.mark.parametrize("leave", ["Conv", "Conv,QLinearConv,MaxPool"])
def test_strict_mode_refuses_a_model_whose_convolution_is_left(harness, leave):
    model = two_layers()
    with pytest.raises(Exception, match=r"strict mode refuses.*the option leave"):
        harness.run(model.proto(), model.feeds(), leave=leave, strict=True)
    assert harness.run(model.proto(), model.feeds(), leave="MaxPool", strict=True).partitions == 2


def test_profile_names_each_layer_and_what_is_left(harness, tmp_path):
    model = two_layers(first_name='first, "odd"')
    harness.run(model.proto(), model.feeds(), profile=tmp_path / "layers.csv", leave="MaxPool")
    with open(tmp_path / "layers.csv") as file:
        rows = list(csv.DictReader(file))
    timed = [row for row in rows if row["kernel"]]
    assert {row["node"] for row in timed} == {'first, "odd"', "second"}
    assert all(int(row["nanoseconds"]) > 0 and row["calls"] != "0" for row in timed)
    assert [row["left_because"] for row in rows if row["operator"] == "MaxPool"] == [
        "the option leave names that operator"
    ]


def test_context_models_are_refused_by_name(tmp_path):
    onnx.save(two_layers().proto(), tmp_path / "model.onnx")
    options = sessions.session_options()
    options.add_session_config_entry("ep.context_enable", "1")
    with pytest.raises(Exception, match=r"does not support ep\.context_enable"):
        sessions.qkiln_session(tmp_path / "model.onnx", options)

    options = sessions.session_options()
    options.add_provider_for_devices(devices(sessions.PROVIDER), {})
    with pytest.raises(Exception, match="or ModelCompiler"):
        ort.ModelCompiler(options, str(tmp_path / "model.onnx")).compile_to_file(str(tmp_path / "compiled.onnx"))
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


def test_nodes_of_an_earlier_provider_are_not_claimed(harness):
    model = two_layers()
    options = sessions.session_options()
    options.add_provider_for_devices(devices("CPUExecutionProvider"), {})
    outcome = harness.run(model.proto(), model.feeds(), options=options)
    assert outcome.partitions == 0
    assert "qkiln: takes 0 of" in outcome.log
    assert all(reason.endswith("CPUExecutionProvider has taken that node") for reason in outcome.reasons)


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def test_working_memory_follows_the_sessions_allocator():
    model = residual_network(Model())
    options = sessions.session_options()
    options.enable_cpu_mem_arena = False
    session = sessions.qkiln_session(model.proto().SerializeToString(), options)
    session.run(None, model.feeds(n=1, h=8, w=8))
    feeds = {"input0": np.ones((1, 3, 2600, 2600), np.float32)}
    before = resident_mib()
    session.run(None, feeds)
    assert resident_mib() - before < 20, "its intermediate tensors take 40 MiB each"


def test_partitions_share_their_memory_and_their_weights():
    model = Model()
    x, weights = model.input([1, 2048]), model.weights((2048, 2048))
    image = model.input([1, 16, 600, 600])
    for _ in range(12):
        product = model.node("QLinearMatMul", *model.operands(x), *model.operands(weights), *model.affine(x))
        x = replace(x, name=model.node("BitwiseNot", product))
        image = replace(image, name=model.node("BitwiseNot", model.conv(image, (16, 16, 1, 1)).name))
    source, feeds = model.output(x, image).proto().SerializeToString(), model.feeds()
    session = sessions.qkiln_session(source, sessions.session_options())
    before = resident_mib()
    session.run(None, feeds)
    assert resident_mib() - before < 48, "twelve packings take 48 MiB at least, and twelve arenas 130"


def test_a_result_leaves_the_arena_as_soon_as_it_is_ready():
    model = Model()
    x = model.input([1, 4, 500, 500])
    model.output(*(model.conv(x, (64, 4, 1, 1)) for _ in range(8)))
    feeds = model.feeds()
    session = sessions.qkiln_session(model.proto().SerializeToString(), sessions.session_options())
    before = resident_mib()
    outputs = session.run(None, feeds)
    working = resident_mib() - before - sum(output.nbytes for output in outputs) / 2**20
    assert working < 60, "each result takes 15 MiB until it is copied out of channels last"
