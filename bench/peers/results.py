"""Times of rivals on the rows of a list, and the figures that follow from them."""

import csv
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field

OURS = "qkiln"
PEERS = ("oneDNN", "FBGEMM", "XNNPACK")
FASTEST = "fastest peer"


@dataclass
class Row:
    name: str
    repeat: int
    us: dict[str, float] = field(default_factory=dict)
    wrong_percent: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Ratio:
    """One entrant's time over another's, on the rows that both ran."""

    total: float
    median: float
    least: float
    most: float
    rows: int


def read_rows(lines: Iterable[str]) -> list[Row]:
    """Reads the output of qkiln-peers, and adds each row's fastest peer as an entrant."""
    rows: dict[str, Row] = {}
    for record in csv.DictReader(lines):
        row = rows.setdefault(record["name"], Row(record["name"], int(record["repeat"])))
        row.us[record["entrant"]] = float(record["us"])
        if record["wrong_percent"]:
            row.wrong_percent[record["entrant"]] = float(record["wrong_percent"])
    for row in rows.values():
        if times := [row.us[peer] for peer in PEERS if peer in row.us]:
            row.us[FASTEST] = min(times)
    return list(rows.values())


def ratio(rows: list[Row], above: str, below: str) -> Ratio | None:
    shared = [row for row in rows if above in row.us and below in row.us and row.repeat > 0]
    if not shared:
        return None
    each = [row.us[above] / row.us[below] for row in shared]
    total = sum(row.repeat * row.us[above] for row in shared) / sum(row.repeat * row.us[below] for row in shared)
    return Ratio(total, statistics.median(each), min(each), max(each), len(shared))


def wrong_percent(rows: list[Row], peer: str) -> float | None:
    """The mean over the layers that the peer ran, each counted as often as the network has it."""
    shares = [(row.wrong_percent[peer], row.repeat) for row in rows if peer in row.wrong_percent and row.repeat > 0]
    return sum(share * repeat for share, repeat in shares) / sum(repeat for _, repeat in shares) if shares else None


def percent(share: float | None) -> str:
    """Never shows a few wrong outputs as none."""
    if share is None:
        return ""
    return "0%" if share == 0 else "<0.1%" if share < 0.1 else f"{share:.1f}%"
