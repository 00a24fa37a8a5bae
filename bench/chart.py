"""A bar chart of ratios, as SVG."""

import math
from html import escape

COLOURS = ["#1f5fa8", "#e08a1e", "#3a9a5c", "#8a5ab8"]
WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 720, 130, 50, 56, 12, 10


def draw(title: str, groups: dict[str, dict[str, float]]) -> str:
    """Each group has a bar for each of the same series."""
    colours = dict(zip(next(iter(groups.values())), COLOURS, strict=False))
    limit = math.ceil(max(max(bars.values()) for bars in groups.values()))
    scale, pitch = (WIDTH - LEFT - RIGHT) / limit, BAR * len(colours) + GAP
    bottom = TOP + pitch * len(groups)

    def text(x: float, y: float, words: str, anchor: str = "start") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'

    def box(x: float, y: float, width: float, height: float, colour: str) -> str:
        return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" fill="{colour}"/>'

    parts = [box(0, 0, WIDTH, bottom + 24, "white"), text(LEFT, 18, title)]
    for i, (series, colour) in enumerate(colours.items()):
        parts += [box(LEFT + 70 * i, 29, 10, 10, colour), text(LEFT + 70 * i + 14, 38, series)]
    for tick in range(limit + 1):
        x = LEFT + tick * scale
        parts += [
            box(x, TOP - 6, 1, bottom - TOP + 6, "#333" if tick == 1 else "#ddd"),
            text(x, bottom + 14, f"{tick}x", "middle"),
        ]
    for row, (name, bars) in enumerate(groups.items()):
        parts.append(text(LEFT - 8, TOP + row * pitch + (pitch - GAP) / 2 + 4, name, "end"))
        for i, (series, ratio) in enumerate(bars.items()):
            y = TOP + row * pitch + i * BAR
            parts += [
                box(LEFT, y, ratio * scale, BAR - 1, colours[series]),
                text(LEFT + ratio * scale + 4, y + 10, f"{ratio:.2f}"),
            ]
    size = f'viewBox="0 0 {WIDTH} {bottom + 24}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, *parts, "</svg>\n"])
