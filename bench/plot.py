"""A bar chart as SVG, so that a GPU host needs no plotting library."""

from html import escape

COLOURS = ("#0072b2", "#e69f00", "#999999", "#009e73")
LEFT, TOP, BAR, GAP = 270, 75, 7, 9
PIXELS_PER_PERCENT, MAX_PERCENT = 5, 120


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def bar_chart(title: str, groups: dict[str, dict[str, float]]) -> str:
    """A row of bars for each group, one for each series that it has a percentage for."""
    series = list(dict.fromkeys(name for group in groups.values() for name in group))
    pitch = BAR * len(series) + GAP
    width, bottom = LEFT + PIXELS_PER_PERCENT * MAX_PERCENT + 30, TOP + pitch * len(groups)
    parts = [box(0, 0, width, bottom + 10, "white"), text(10, 20, title)]
    for percent in range(0, MAX_PERCENT + 1, 20):
        x = LEFT + PIXELS_PER_PERCENT * percent
        parts += [box(x, TOP, 1, bottom - TOP, "black" if percent == 100 else "#ddd")]
        parts += [text(x, TOP - 6, f"{percent}%", "middle")]
    for i, (name, colour) in enumerate(zip(series, COLOURS, strict=False)):
        parts += [box(LEFT + 120 * i, 34, 12, 12, colour), text(LEFT + 120 * i + 16, 44, name)]
        for row, group in enumerate(groups.values()):
            length = PIXELS_PER_PERCENT * min(group.get(name, 0), MAX_PERCENT)
            parts.append(box(LEFT, TOP + pitch * row + BAR * i + GAP / 2, length, BAR - 1, colour))
    parts += [text(LEFT - 8, TOP + pitch * (row + 0.5) + 4, label, "end") for row, label in enumerate(groups)]
    size = f'width="{width}" height="{bottom + 10}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
