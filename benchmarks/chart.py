"""Each row's ratio as a bar on a logarithmic axis, in SVG."""

from __future__ import annotations

import math
from html import escape
from itertools import groupby

from benchmarks.rows import Row

# Middle tones on no background, which read on a light page and on a dark one.
INK, WIN, LOSS = "#7a828c", "#2f86d9", "#e0682a"
LINE, TOP, LABELS, BARS, FIGURES = 14, 44, 215, 175, 45
WIDTH = LABELS + BARS + FIGURES


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(words)}</text>'


def _column(lines: list[tuple[str, float | None]], low: int, high: int) -> list[str]:
    """The axis runs from 2**low to 2**high. A line without a ratio is a heading."""

    def place(ratio: float) -> float:
        return LABELS + BARS * (math.log2(ratio) - low) / (high - low)

    parts = []
    for power in range(low, high + 1):
        x, opacity = place(2.0**power), 0.25 if power else 1
        parts.append(f'<path d="M{x:.0f} {TOP}v{len(lines) * LINE}" stroke="{INK}" opacity="{opacity}"/>')
        parts.append(_text(x, TOP - 5, f"{2.0**power:g}", ' text-anchor="middle"'))
    for number, (name, ratio) in enumerate(lines, 1):
        y = TOP + number * LINE - 3
        if ratio is None:
            parts.append(_text(4, y, name, ' font-weight="bold"'))
            continue
        left, right = sorted((place(1), place(ratio)))
        colour = WIN if ratio >= 1 else LOSS
        parts.append(_text(LABELS - 6, y, name, ' text-anchor="end"'))
        parts.append(f'<path d="M{left:.1f} {y - 4}h{max(right - left, 1):.1f}" stroke="{colour}" stroke-width="9"/>')
        parts.append(_text(right + 4, y, f"{ratio:.2f}", f' fill="{colour}"'))
    return parts


def draw(ratios: dict[Row, float]) -> str:
    """Two columns, which part between groups."""
    columns: tuple[list[tuple[str, float | None]], ...] = ([], [])
    for group, members in groupby(ratios, lambda row: row.group):
        rows = sorted(members, key=ratios.__getitem__, reverse=True)
        is_second = bool(columns[1]) or 2 * len(columns[0]) + len(rows) > len(ratios) + 2
        columns[is_second].extend([(group, None), *((row.name, ratios[row]) for row in rows)])
    low = min(math.floor(math.log2(min(ratios.values()))), -1)
    high = max(math.ceil(math.log2(max(ratios.values()))), 1)
    size = 2 * WIDTH, TOP + LINE * max(map(len, columns)) + 6
    title = "The fastest peer's time over torchlegacy's. Above 1, torchlegacy is faster."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{size[0]}" viewBox="0 0 {size[0]} {size[1]}" role="img"'
        f' font-family="Helvetica, Arial, sans-serif" font-size="11" fill="{INK}">',
        f"<title>{title}</title>",
        _text(4, 16, title, ' font-size="13" font-weight="bold"'),
    ]
    for number, lines in enumerate(columns):
        parts += [f'<g transform="translate({number * WIDTH})">', *_column(lines, low, high), "</g>"] if lines else []
    return "\n".join([*parts, "</svg>\n"])
