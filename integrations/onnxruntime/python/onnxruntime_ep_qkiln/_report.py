"""Gathers what the command says about a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnxruntime as ort

from . import session
from ._bits import Distance, Verdict, distance, judge
from ._inputs import Feeds
from ._placement import Placement, find_placement
from ._timing import median_milliseconds, timing_options


@dataclass(frozen=True)
class Output:
    name: str
    from_cpu: Distance
    # Only if they differ: with session.x64quantprecision, under which the CPU provider avoids saturating kernels.
    from_precise_cpu: Distance | None


@dataclass(frozen=True)
class Report:
    """Its fields are the keys of the JSON form."""

    model: str
    onnxruntime: str
    threads: int
    inputs: dict[str, list[int]]
    qkiln_ms: float
    cpu_ms: float
    placement: Placement
    outputs: list[Output]
    same_bits: Verdict


def cpu_session(model: Path | bytes, options: ort.SessionOptions) -> ort.InferenceSession:
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=False)


def examine(
    model: Path,
    cpu: ort.InferenceSession,
    feeds: Feeds,
    *,
    seconds: float,
    settings: Mapping[str, Any],
    announce: Callable[[str], None],
) -> Report:
    """`cpu` is the model on the CPU provider. `settings` are the provider's options."""
    threads = cpu.get_session_options().intra_op_num_threads
    announce("profiling")
    placement = find_placement(model, feeds, threads, settings)
    announce("comparing outputs")
    ours = session(model, timing_options(threads), **settings)
    outputs = _compare_outputs(model, ours, cpu, feeds)
    announce("timing")
    qkiln_ms, cpu_ms = median_milliseconds([ours, cpu], feeds, rounds=2, seconds=seconds)
    return Report(
        model=str(model),
        onnxruntime=ort.__version__,
        threads=threads,
        inputs={name: list(array.shape) for name, array in feeds.items()},
        qkiln_ms=qkiln_ms,
        cpu_ms=cpu_ms,
        placement=placement,
        outputs=outputs,
        same_bits=judge(placement),
    )


def _compare_outputs(model: Path, ours: ort.InferenceSession, cpu: ort.InferenceSession, feeds: Feeds) -> list[Output]:
    results = ours.run(None, feeds)
    plain = list(map(distance, results, cpu.run(None, feeds)))
    precise: list[Distance | None] = [None] * len(results)
    if not all(each.is_equal for each in plain):
        options = timing_options(1)
        options.add_session_config_entry("session.x64quantprecision", "1")
        precise = list(map(distance, results, cpu_session(model, options).run(None, feeds)))
    return list(map(Output, (each.name for each in cpu.get_outputs()), plain, precise))
