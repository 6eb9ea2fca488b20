"""Times whole networks on qkiln's plug-in and on ONNX Runtime's CPU provider, and prints a Markdown table.

The two take turns, and the best time of each counts. Every figure is the CPU provider's time over qkiln's.
"""

import argparse
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from html import escape
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2] / "integrations" / "onnxruntime" / "examples"))
import sessions

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = {"u8": "#0072b2", "s8": "#009e73", "dynamic": "#e69f00"}
LEAST_TURNS = 4


@dataclass
class Row:
    name: str
    nodes_left: int
    milliseconds: dict[int, list[float]]  # The CPU provider's and qkiln's, for each number of threads.

    @property
    def kind(self) -> str:
        return {"s8": "s8", "dyn": "dynamic"}.get(self.name.rpartition("_")[2], "u8")

    def speed(self, threads: int) -> float:
        theirs, ours = self.milliseconds[threads]
        return theirs / ours


def best_milliseconds(model: Path, feeds: sessions.Feeds, threads: int, seconds: float) -> list[float]:
    rivals = [make(model, sessions.timing_options(threads)) for make in (sessions.cpu_session, sessions.qkiln_session)]
    times: list[list[float]] = [[], []]
    end = time.perf_counter() + seconds
    while len(times[0]) < LEAST_TURNS or time.perf_counter() < end:
        for rival, samples in zip(rivals, times, strict=True):
            for _ in range(2):  # The first finds the other's weights in the caches.
                start = time.perf_counter()
                rival.run(None, feeds)
                samples.append(time.perf_counter() - start)
    return [1000 * min(samples) for samples in times]


def measure(model: Path, thread_counts: list[int], seconds: float) -> Row:
    feeds = dict(np.load(model.with_suffix(".npz")))
    with tempfile.TemporaryDirectory() as folder:
        options = sessions.session_options()
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        profiled = sessions.qkiln_session(model, options)
        profiled.run(None, feeds)
        _, left = sessions.end_profile(profiled)
    times = {threads: best_milliseconds(model, feeds, threads, seconds) for threads in thread_counts}
    return Row(model.stem, len(left), times)


def print_cells(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def chart(rows: list[Row], threads: int) -> str:
    left, width, top, step = 200, 480, 44, 20
    bottom = top + step * len(rows)
    unit = width / max(1, *(row.speed(threads) for row in rows))
    title = "Speed in ONNX Runtime with qkiln, over its CPU provider (longer is faster)"
    shapes = [f'<text x="16" y="26" font-size="16" font-weight="bold">{title}</text>']
    for y, row in zip(range(top, bottom, step), rows, strict=True):
        length = row.speed(threads) * unit
        shapes += [
            f'<text x="{left - 8}" y="{y + 12}" text-anchor="end">{escape(row.name)}</text>',
            f'<rect x="{left}" y="{y}" width="{length:.1f}" height="16" fill="{COLOURS[row.kind]}"/>',
            f'<text x="{left + length + 6:.0f}" y="{y + 12}">{row.speed(threads):.2f} {row.kind}</text>',
        ]
    shapes.append(f'<path d="M{left + unit:.1f} {top - 4}V{bottom}" stroke="#222" stroke-dasharray="3"/>')
    page = (
        f'xmlns="http://www.w3.org/2000/svg" width="760" height="{bottom + 12}" font-family="sans-serif" font-size="12"'
    )
    head = [f"<svg {page}>", f"<title>{title}</title>", '<rect width="100%" height="100%" fill="white"/>']
    return "\n".join([*head, *shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plugin", type=Path)
    parser.add_argument("folder", type=Path, help="where make.py wrote the networks")
    parser.add_argument("--filter", default="", help="only networks whose name contains this")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=2, help="for each network and number of threads")
    parser.add_argument("--chart", type=Path, help="an SVG file to write, for the first number of threads")
    arguments = parser.parse_args()
    models = [path for path in sorted(arguments.folder.glob("*.onnx")) if arguments.filter in path.stem]
    if not models:
        parser.error(f"{arguments.folder} has no such network")
    sessions.register(arguments.plugin)

    counts = arguments.threads
    print_cells("Network", "Nodes left", "CPU provider (ms)", "qkiln (ms)", *(f"Speed on {n}" for n in counts))
    print_cells("---", *["---:"] * (3 + len(counts)))
    rows = []
    for model in models:
        row = measure(model, counts, arguments.seconds)
        times = (f"{each:.1f}" for each in row.milliseconds[counts[0]])
        print_cells(f"`{row.name}`", row.nodes_left, *times, *(f"{row.speed(n):.2f}" for n in counts))
        rows.append(row)
    for kind in COLOURS:
        if same := [row for row in rows if row.kind == kind]:
            means = (statistics.geometric_mean(row.speed(n) for row in same) for n in counts)
            print_cells(f"**Geometric mean, {kind}**", "", "", "", *(f"**{mean:.2f}**" for mean in means))
    if arguments.chart:
        rows.sort(key=lambda row: (list(COLOURS).index(row.kind), -row.speed(counts[0])))
        arguments.chart.write_text(chart(rows, counts[0]))


if __name__ == "__main__":
    main()
