import csv
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest

import reference
import sessions


def pytest_addoption(parser):
    parser.addoption("--plugin", type=Path, default=sessions.INSTALLED_PLUGIN)
    parser.addoption("--manual", type=Path, default=Path(__file__).parent / "../../../docs/onnxruntime.md")
    parser.addoption("--cpp-example", type=Path, help="the program built from examples/run_model.cpp")


@pytest.fixture(scope="session", autouse=True)
def plugin(request):
    sessions.register(request.config.getoption("--plugin"))
    return request.config.getoption("--plugin")


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def unsigned_reference(model, feeds, options):
    """The CPU provider's outputs from kernels that cannot saturate, with s8 shifted to u8."""
    session = sessions.cpu_session(reference.unsigned(model.proto()).SerializeToString(), options)
    return session.run(None, {name: reference.shifted_to_unsigned(array) for name, array in feeds.items()})


@dataclass
class Outcome:
    outputs: list
    partitions: int
    others: list  # The operators that ran on ONNX Runtime's own kernels.
    log: str

    @property
    def reasons(self):
        return re.findall(r"qkiln: (.* is left to .*)", self.log)

    @property
    def operations(self):
        """How many are left after folding."""
        return sum(int(count) for count in re.findall(r"qkiln: compiled .* operations: (\d+)", self.log))


class Harness:
    """Runs models on the plug-in, and reads from the profile where each node really ran."""

    def __init__(self, folder, capture):
        self.folder, self.capture = folder, capture

    def run(self, proto, feeds, optimize=True, options=None, **settings):
        options = options or sessions.session_options()
        options.log_severity_level = 1
        options.enable_profiling = True
        options.profile_file_prefix = str(self.folder / "profile")
        if not optimize:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = sessions.qkiln_session(proto.SerializeToString(), options, **settings)
        outputs = session.run(None, feeds)
        return Outcome(outputs, *sessions.end_profile(session), self.capture.readouterr().err)

    @staticmethod
    def open(model, threads=1, **settings):
        """A session that fails to open unless qkiln takes every node."""
        options = sessions.session_options(threads)
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        return sessions.qkiln_session(model.proto().SerializeToString(), options, **settings)

    def steps(self, model, *operators, **sizes):
        """The operator and kernel of each call in one run, sorted. If operators are named, only theirs."""
        self.open(model, profile=str(self.folder / "layers.csv")).run(None, model.feeds(**sizes))
        with open(self.folder / "layers.csv") as file:
            rows = [row for row in csv.DictReader(file) if not operators or row["operator"] in operators]
        return sorted((row["operator"], row["kernel"].split(":")[-1]) for row in rows for _ in range(int(row["calls"])))

    @staticmethod
    def assert_exact(model, feeds, outputs):
        expected = unsigned_reference(model, feeds, sessions.session_options())
        assert_same([reference.shifted_to_unsigned(output) for output in outputs], expected)

    def check(self, model, partitions=1, others=(), optimize=True, settings=None, **sizes):
        """The model runs in so many partitions, leaves only `others`, and equals the exact reference."""
        feeds = model.feeds(**sizes)
        outcome = self.run(model.proto(), feeds, optimize, **(settings or {}))
        assert (outcome.partitions, sorted(outcome.others)) == (partitions, sorted(others)), outcome.reasons
        self.assert_exact(model, feeds, outcome.outputs)
        for output in outcome.outputs:
            assert output.size < 16 or np.unique(output).size > 3, "saturated results would hide a fault"
        return outcome

    def check_near(self, model, **sizes):
        """qkiln takes every node, and stays within one step, or for f32 within rounding, of the graph in floats."""
        feeds = model.feeds(**sizes)
        outcome = self.run(model.proto(), feeds)
        assert (outcome.partitions, outcome.others) == (1, []), outcome.reasons
        options = sessions.session_options()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        outputs = map(reference.shifted_to_unsigned, outcome.outputs)
        for ours, theirs in zip(outputs, unsigned_reference(model, feeds, options), strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            if ours.dtype == np.float32:
                np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5 * np.abs(theirs).max())
                continue
            steps = np.abs(ours.astype(int) - theirs)
            assert steps.max() <= 1
            assert steps.mean() < 0.1, "only values next to a tie may differ"
            assert ours.size < 16 or np.unique(ours).size > 3, "saturated results would hide a fault"
        return outcome

    def check_declined(self, model, op, reason):
        """qkiln takes nothing, says why, and changes no result."""
        feeds = model.feeds()
        outcome = self.run(model.proto(), feeds)
        assert outcome.partitions == 0
        assert re.search(f"qkiln: {op} '.*' is left to ONNX Runtime: .*{reason}", outcome.log), outcome.log
        alone = sessions.cpu_session(model.proto().SerializeToString(), sessions.session_options())
        assert_same(outcome.outputs, alone.run(None, feeds))


@pytest.fixture
def harness(tmp_path, capfd):
    return Harness(tmp_path, capfd)
