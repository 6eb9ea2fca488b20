"""Markdown for each measure: a summary of all lists, and then every row."""

import statistics
from collections.abc import Iterable

from results import FASTEST, OURS, PEERS, Row, percent, ratio, wrong_percent

Lists = dict[str, list[Row]]


def table(titles: list[str], rows: Iterable[list[str]]) -> str:
    lines = [titles, ["---"] + ["---:"] * (len(titles) - 1), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def figure(rows: list[Row], above: str, below: str, which: str = "total", form: str = ".2f") -> str:
    found = ratio(rows, above, below)
    return format(getattr(found, which), form) if found else ""


def row_tables(lists: Lists, ratios: dict[str, tuple[str, str]]) -> str:
    """A table for each list, with every entrant's time and these ratios of times."""
    text = ""
    for name, rows in lists.items():
        entrants = [each for each in dict.fromkeys(each for row in rows for each in row.us) if each != FASTEST]
        shown = {title: pair for title, pair in ratios.items() if ratio(rows, *pair)}
        judged = [peer for peer in PEERS if wrong_percent(rows, peer) is not None]
        titles = [
            "Row",
            *(f"{each} (µs)" for each in entrants),
            *shown,
            *(f"{peer} wrong" for peer in judged),
        ]
        lines = (
            [row.name]
            + [f"{row.us[each]:.1f}" if each in row.us else "" for each in entrants]
            + [figure([row], *pair) for pair in shown.values()]
            + [percent(row.wrong_percent.get(peer)) for peer in judged]
            for row in rows
        )
        text += f"\n### {name}\n\n{table(titles, lines)}"
    return text


def speed(lists: Lists) -> str:
    peers = (
        [name, peer, f"{found.rows} of {len(rows)}"]
        + [f"{value:.2f}" for value in (found.total, found.median, found.least)]
        + [percent(wrong_percent(rows, peer))]
        for name, rows in lists.items()
        for peer in (*PEERS, FASTEST)
        if (found := ratio(rows, peer, OURS))
    )
    text = "## Speed\n\nA peer's time over qkiln's, on one thread: above 1, qkiln is ahead.\n\n"
    text += table(["List", "Peer", "Rows run", "Total", "Median", "Worst", "Outputs wrong"], peers)
    copies = [
        [name, each, f"{found.median:.2f}", f"{found.most:.2f}"]
        for name, rows in lists.items()
        for each in (OURS, "oneDNN")
        if (found := ratio(rows, each, "memcpy"))
    ]
    if copies:
        text += "\nA reorder's time over that of a memcpy of as many bytes.\n\n"
        text += table(["List", "Library", "Median", "Worst"], copies)
    return text + row_tables(
        lists,
        {"Fastest peer / qkiln": (FASTEST, OURS), "qkiln / memcpy": (OURS, "memcpy")},
    )


def planning(lists: Lists) -> str:
    entrants = ("oneDNN", "qkiln cold", "qkiln warm")
    ratios = {
        "Cold / oneDNN": ("qkiln cold", "oneDNN"),
        "Warm / cold": ("qkiln warm", "qkiln cold"),
    }

    def median(rows: list[Row], entrant: str) -> str:
        times = [row.us[entrant] for row in rows if entrant in row.us]
        return f"{statistics.median(times):.1f}" if times else ""

    lines = (
        [name, *(median(rows, each) for each in entrants)]
        + [figure(rows, *pair, "median", ".3f") for pair in ratios.values()]
        for name, rows in lists.items()
    )
    text = "## Planning\n\nMedians over the rows. oneDNN's primitive cache is off.\n\n"
    return text + table(["List", *(f"{each} (µs)" for each in entrants), *ratios], lines) + row_tables(lists, ratios)


def threads(lists: Lists) -> str:
    ratios = {
        "qkiln's gain": ("qkiln 1", "qkiln 2"),
        "oneDNN's gain": ("oneDNN 1", "oneDNN 2"),
        "oneDNN / qkiln on two": ("oneDNN 2", "qkiln 2"),
    }
    lines = ([name, *(figure(rows, *pair) for pair in ratios.values())] for name, rows in lists.items())
    text = "## Two threads\n\nA gain is a list's total time on one thread over that on two.\n\n"
    return text + table(["List", *ratios], lines) + row_tables(lists, ratios)
