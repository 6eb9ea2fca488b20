"""A bar chart of each library's speed on each list, as SVG."""

from html import escape

from results import OURS, PEERS, Row, percent, ratio, wrong_percent

WIDTH = 760
BARS_LEFT = 200
BARS_WIDTH = 340
BAR_STEP = 18
TOP = 68
# From Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = {
    OURS: "#0072b2",
    "oneDNN": "#e69f00",
    "FBGEMM": "#009e73",
    "XNNPACK": "#cc79a7",
}


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(content)}</text>'


def bars_of(rows: list[Row]) -> list[tuple[str, float, str]]:
    """Each library's name, its speed relative to qkiln's, and the label beside its bar."""
    bars = []
    for library in (OURS, *PEERS):
        if found := ratio(rows, OURS, library):
            notes = [f"{found.total:.2f}"]
            if wrong := wrong_percent(rows, library):
                notes.append(f"{percent(wrong)} of outputs wrong")
            if found.rows < len(rows):
                notes.append(f"{found.rows} of {len(rows)} rows")
            bars.append((library, found.total, ", ".join(notes)))
    return bars


def draw(lists: dict[str, list[Row]], subtitle: str) -> str:
    groups = {name: bars_of(rows) for name, rows in lists.items()}
    unit = BARS_WIDTH / max((speed for bars in groups.values() for _, speed, _ in bars), default=1)
    title = "Speed relative to qkiln, on one thread (longer is faster)"
    shapes = [
        text(16, 28, title, 'font-size="16" font-weight="bold"'),
        text(16, 48, subtitle, 'fill="#555"'),
    ]
    y = TOP
    for name, bars in groups.items():
        shapes.append(text(16, y + 11, name, 'font-weight="bold"'))
        for library, speed, label in bars:
            shapes += [
                text(BARS_LEFT - 8, y + 11, library, 'text-anchor="end"'),
                f'<rect x="{BARS_LEFT}" y="{y}" width="{speed * unit:.1f}" height="14" fill="{COLOURS[library]}"/>',
                text(BARS_LEFT + speed * unit + 6, y + 11, label),
            ]
            y += BAR_STEP
        y += 12
    page = f'width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}"'
    font = 'font-family="sans-serif" font-size="12" fill="#222"'
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {page} {font}>',
        f"<title>{title}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    return "\n".join([*head, *shapes, "</svg>\n"])
