"""Opens and times ONNX Runtime sessions with and without qkiln, from a plug-in that was built in this checkout."""

import functools
import json
import sys
from pathlib import Path
from typing import Any

import onnxruntime as ort

sys.path.append(str(Path(__file__).parents[1] / "python"))  # In case the package is not installed.
import onnxruntime_ep_qkiln
from onnxruntime_ep_qkiln._inputs import Array as Array
from onnxruntime_ep_qkiln._inputs import Feeds as Feeds
from onnxruntime_ep_qkiln._placement import find_placement as find_placement
from onnxruntime_ep_qkiln._report import cpu_session as cpu_session
from onnxruntime_ep_qkiln._timing import median_milliseconds as median_milliseconds
from onnxruntime_ep_qkiln._timing import timing_options as timing_options

PROVIDER = onnxruntime_ep_qkiln.get_ep_name()
try:
    INSTALLED_PLUGIN = Path(onnxruntime_ep_qkiln.get_library_path())
except FileNotFoundError:
    INSTALLED_PLUGIN = Path(sys.prefix) / "lib" / "libqkiln_onnxruntime.so"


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


def qkiln_session(model: Path | bytes, options: ort.SessionOptions, **settings: Any) -> ort.InferenceSession:
    return onnxruntime_ep_qkiln.session(model, options, **settings)


def end_profile(session: ort.InferenceSession) -> tuple[int, list[str]]:
    """How many partitions ran on qkiln, and the operators that ran elsewhere."""
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = {event["name"]: event["args"] for event in events if "provider" in event.get("args", {})}
    others = [node["op_name"] for node in nodes.values() if node["provider"] != PROVIDER]
    return len(nodes) - len(others), others
