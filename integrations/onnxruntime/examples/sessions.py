"""Opens, profiles and times ONNX Runtime sessions with and without qkiln."""

import functools
import json
import statistics
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy.typing as npt
import onnxruntime as ort

PROVIDER = "QkilnExecutionProvider"
INSTALLED_PLUGIN = Path(sys.prefix) / "lib" / "libqkiln_onnxruntime.so"

Array = npt.NDArray[Any]
Feeds = Mapping[str, Array]


@functools.cache
def register(plugin: Path) -> None:
    if not plugin.is_file():
        raise FileNotFoundError(f"{plugin} does not exist; scripts/setup-onnxruntime builds the plug-in")
    ort.register_execution_provider_library("qkiln", str(plugin.resolve()))


def session_options(threads: int = 1) -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return options


def cpu_session(model: Path | bytes, options: ort.SessionOptions) -> ort.InferenceSession:
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def qkiln_session(model: Path | bytes, options: ort.SessionOptions, settings: Mapping[str, str] | None = None) -> ort.InferenceSession:
    """The plug-in must be registered."""
    options.add_provider_for_devices([device for device in ort.get_ep_devices() if device.ep_name == PROVIDER], dict(settings or {}))
    # Passing `providers` here would drop the plug-in, and so would the fallback after an error.
    return ort.InferenceSession(model, options, enable_fallback=False)


def end_profile(session: ort.InferenceSession) -> tuple[int, list[str]]:
    """How many partitions ran on qkiln, and the operators that ran elsewhere."""
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = {event["name"]: event["args"] for event in events if "provider" in event.get("args", {})}
    others = [node["op_name"] for node in nodes.values() if node["provider"] != PROVIDER]
    return len(nodes) - len(others), others


def median_milliseconds(sessions: Sequence[ort.InferenceSession], feeds: Feeds, rounds: int) -> list[float]:
    """Sessions take turns, so that all meet the same load. Each turn's first run only warms the caches."""
    times: list[list[float]] = [[] for _ in sessions]
    for _ in range(rounds):
        for session, samples in zip(sessions, times, strict=True):
            session.run(None, feeds)
            for _ in range(5):
                start = time.perf_counter()
                session.run(None, feeds)
                samples.append(time.perf_counter() - start)
    return [1000 * statistics.median(samples) for samples in times]


def timing_options(threads: int) -> ort.SessionOptions:
    """Keeps an idle session's workers from spinning on the processors that the other session is timed on."""
    options = session_options(threads)
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options
