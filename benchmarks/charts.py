"""What the charts in docs/ share."""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
BLUE, PALE_BLUE, ORANGE, INK, SOFT = "#1f5fbf", "#a9c6ee", "#d9731a", "#1b2230", "#5b6575"


def new_figure(width, height):
    return Figure(figsize=(width, height), layout="constrained")


def style(axes, title):
    axes.set_title(title, fontsize=11, fontweight="bold", color=INK, loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9, color=SOFT)


def save(figure, name):
    figure.savefig(DOCS / name, dpi=120)
    print(f"\nWrote docs/{name}")
