"""Times sessions against each other."""

import statistics
import time
from collections.abc import Sequence

import onnxruntime as ort

from ._inputs import Feeds


def timing_options(threads: int) -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # Errors come as exceptions too.
    # An idle session's workers would spin on the processors that the other session is timed on.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def median_milliseconds(
    sessions: Sequence[ort.InferenceSession], feeds: Feeds, rounds: int, seconds: float = 0
) -> list[float]:
    """Sessions take turns, so that all meet the same load, for at least so many rounds and seconds."""
    times: list[list[float]] = [[] for _ in sessions]
    end = time.perf_counter() + seconds
    while len(times[0]) < 2 * rounds or time.perf_counter() < end:
        for session, samples in zip(sessions, times, strict=True):
            session.run(None, feeds)  # It finds the other session's weights in the caches.
            for _ in range(2):
                start = time.perf_counter()
                session.run(None, feeds)
                samples.append(time.perf_counter() - start)
    return [1000 * statistics.median(samples) for samples in times]
