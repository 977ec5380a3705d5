#!/usr/bin/env python3
"""Draws the events a second in the output of compare.py as an SVG bar chart.

    bench/chart.py < results.txt > docs/images/throughput.svg
"""

import re
import sys
from html import escape

LINE = re.compile(r"(\S+) \| (.+?) \| events_per_s ([\d,.]+) \(([\d.]+x)\)")
NAMES = {"freshet": "Freshet", "flink": "Flink", "flink-combiner": "Flink, combiner", "streams": "Kafka Streams"}
WIDTH, LEFT, LONGEST, ROW, GAP = 720, 220, 380, 22, 14


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(words)}</text>'


def draw(bars: list[tuple[str, str, float, str]]) -> str:
    """Each bar is a job, an engine, its rate, and that rate's ratio to the job's first."""
    scale, bold = LONGEST / max(rate for _, _, rate, _ in bars), ' font-weight="bold"'
    parts, y, last = [text(16, 26, "Million events a second", bold)], 30, ""
    for job, engine, rate, ratio in bars:
        label = f"{rate / 1e6:.2f}"
        if job == last:
            label += f" ({ratio})"
        else:
            y, last = y + GAP, job
            parts.append(text(16, y + 14, job, bold))
        colour = "#0b6fb8" if engine == "freshet" else "#a3abb3"
        parts.append(text(LEFT - 8, y + 14, NAMES.get(engine, engine), ' text-anchor="end"'))
        parts.append(f'<rect x="{LEFT}" y="{y}" width="{rate * scale:.0f}" height="{ROW - 3}" fill="{colour}"/>')
        parts.append(text(LEFT + rate * scale + 6, y + 14, label))
        y += ROW
    size = f'width="{WIDTH}" height="{y + GAP}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2328">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>"])


if __name__ == "__main__":
    found = [(m[1], m[2], float(m[3].replace(",", "")), m[4]) for line in sys.stdin if (m := LINE.match(line))]
    if not found:
        sys.exit("standard input has no line of compare.py with events_per_s")
    print(draw(found))
