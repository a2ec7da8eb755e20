"""Draws docs/images/speed.png from the tables with goals in docs/performance.md, so that the two can't disagree."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parents[1] / "docs"

page = (DOCS / "performance.md").read_text("utf-8")
rows = re.findall(r"^\| ([^|]+) \|.*\| ([\d.]+)x \| [\d.]+x \|$", page, re.MULTILINE)
titles, ratios = zip(*sorted(((title, float(ratio)) for title, ratio in rows), key=lambda row: row[1]), strict=True)

figure = Figure(figsize=(8, 5.6), layout="constrained")
ax = figure.subplots()
colours = ["#0072b2" if ratio >= 1 else "#d55e00" for ratio in ratios]
ax.barh(titles, [ratio - 1 for ratio in ratios], left=1, color=colours, height=0.65)
for place, ratio in enumerate(ratios):
    ax.annotate(f"{ratio:g}x", (max(ratio, 1), place), (4, 0), textcoords="offset points", va="center")
ax.axvline(1, color="black", linewidth=0.8)
ax.set(xscale="log", xlim=(0.35, 30), xlabel="The fastest peer's time ÷ gradfit's")
ax.set_xticks([0.5, 1, 2, 5, 10, 20], ["0.5", "1", "2", "5", "10", "20"])
ax.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "images" / "speed.png", dpi=100)
