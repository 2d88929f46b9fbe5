"""Draw the README's picture from the arena's stored results.

python benchmarks/picture.py
"""

from pathlib import Path

from common import published
from matplotlib import rcParams
from matplotlib.figure import Figure

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "arena.svg"
COLORS = {"here": "tab:orange", "published": "tab:gray"}
#: These labels go below their point, or they would overlap the next.
BELOW = "AutoGluon", "XGBoost", "RealMLP, 8", "sk_dive"


def main():
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure = Figure((7, 4), layout="constrained")
    ax = figure.subplots()
    header, *rows = published("arena")
    for row in (dict(zip(header, row, strict=True)) for row in rows):
        name = row["System"].replace("`", "")
        point = float(row["Seconds"].replace(",", "")), float(row["Mean"])
        ours, below = name.startswith("sk_dive"), name.startswith(BELOW)
        ax.scatter(*point, 90 if ours else 30, COLORS[row["Measured"]])
        ax.annotate(
            name,
            point,
            (8, -7 if below else 1),
            textcoords="offset points",
            weight="bold" if ours else "normal",
        )
    ax.set(
        xscale="log",
        xlim=(10, 4e6),
        xlabel="Seconds for 20 tables. Orange: one CPU thread. Grey: as published.",
        ylabel="Error, against a bagged CatBoost",
    )
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(PICTURE, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
