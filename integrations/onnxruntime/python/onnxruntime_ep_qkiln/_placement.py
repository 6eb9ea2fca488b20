"""Finds out where each node of a model runs, why, and for how long.

ONNX Runtime's profile has the nodes that really ran, and sees each of qkiln's partitions as one. The provider's own
profile has the layers inside the partitions, and the reasons. This joins the two.
"""

import csv
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from . import get_ep_name, session
from ._inputs import Feeds
from ._timing import timing_options

RUNS = 6
MADE_BY_ONNXRUNTIME = "ONNX Runtime made it while it optimized the nodes that were left"
# Their times include those of the nodes inside them, which the profile lists too.
CONTROL_FLOW = {"If", "Loop", "Scan"}


@dataclass(frozen=True)
class Layer:
    node: str
    operator: str
    kernel: str
    share: float  # Of the time of all nodes, on either provider.


@dataclass(frozen=True)
class Left:
    reason: str
    share: float
    operators: dict[str, int]
    nodes: list[str]


@dataclass(frozen=True)
class Placement:
    partitions: int
    layers: list[Layer]  # The slowest first.
    left: list[Left]  # Likewise.
    integer_products_left: list[str]


class _Node(NamedTuple):
    name: str
    operator: str
    provider: str


def find_placement(model: Path, feeds: Feeds, threads: int, settings: Mapping[str, Any]) -> Placement:
    with tempfile.TemporaryDirectory() as folder:
        options = timing_options(threads)
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/nodes"
        profiled = session(model, options, profile=f"{folder}/layers.csv", **settings)
        for _ in range(RUNS):
            profiled.run(None, feeds)
        times = _read_node_times(Path(profiled.end_profiling()))
        del profiled  # The provider writes its profile when it ends.
        with open(f"{folder}/layers.csv", newline="", encoding="utf-8", errors="replace") as file:
            rows = list(csv.DictReader(file))

    total = sum(times.values()) or 1
    ours = [time / total for node, time in times.items() if node.provider == get_ep_name()]
    theirs = {node: time / total for node, time in times.items() if node.provider != get_ep_name()}
    return Placement(
        partitions=len(ours),
        layers=_layers([row for row in rows if row["calls"]], sum(ours)),
        left=_group_by_reason(theirs, [row for row in rows if row["left_because"]]),
        integer_products_left=[row["node"] for row in rows if row["is_integer_product"] == "1"],
    )


def _read_node_times(profile: Path) -> Counter[_Node]:
    """Microseconds, without the first run, which packs weights and generates code."""

    # The file is no valid JSON if a node's name has a quote or a backslash, since ONNX Runtime does not escape them.
    def field(event: str, key: str, value: str = '"([^"]*)"') -> str:
        found = re.search(f'"{key}" *: *{value}', event)
        return found[1] if found else ""

    times: Counter[_Node] = Counter()
    is_warm = False
    for event in profile.read_text(encoding="utf-8", errors="replace").split("\n"):
        is_warm |= field(event, "name") == "model_run"
        if name := field(event, "name", '"(.*)_kernel_time"'):
            node = _Node(name, field(event, "op_name"), field(event, "provider"))
            times[node] += int(field(event, "dur", r"(\d+)")) if is_warm and node.operator not in CONTROL_FLOW else 0
    return times


def _layers(rows: list[dict[str, str]], share_of_all: float) -> list[Layer]:
    total = sum(int(row["nanoseconds"]) for row in rows) or 1
    layers = [
        Layer(row["node"], row["operator"], row["kernel"], share_of_all * int(row["nanoseconds"]) / total)
        for row in rows
    ]
    return sorted(layers, key=lambda layer: -layer.share)


def _group_by_reason(shares: Mapping[_Node, float], rows: list[dict[str, str]]) -> list[Left]:
    # Without the names of tensors, nodes that are left for the same kind of reason fall together.
    by_name = {row["node"]: re.sub(r"\B'.+?'\B", "'...'", row["left_because"]) for row in rows}
    by_operator = defaultdict(set)
    for row in rows:
        by_operator[row["operator"].rpartition(".")[2]].add(by_name[row["node"]])

    def reason(node: _Node) -> str:
        # ONNX Runtime optimizes after qkiln has chosen. It mostly names a fused node after one that it replaces, and
        # it numbers those that have no name.
        for end in range(len(node.name), 0, -1):
            if node.name[end : end + 1] in ("", "_", "/") and node.name[:end] in by_name:
                return by_name[node.name[:end]]
        reasons = by_operator[node.operator] or by_operator[node.operator.removeprefix("QLinear")]
        return ", or ".join(sorted(reasons)) or MADE_BY_ONNXRUNTIME

    groups = defaultdict(list)
    for node in shares:
        groups[reason(node)].append(node)
    left = [
        Left(
            reason=why,
            share=sum(shares[node] for node in nodes),
            operators=dict(Counter(node.operator for node in nodes).most_common()),
            nodes=[node.name for node in nodes],
        )
        for why, nodes in groups.items()
    ]
    return sorted(left, key=lambda group: -group.share)
