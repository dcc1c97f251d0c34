"""`python -m tests.bench.plot` draws docs/performance.png from that page's tables. It needs the extra `plot`."""

from matplotlib import pyplot

from tests.support.manual import ROOT, table

PARTS = ("API", "Processor", "Postgres", "Kafka", "Load generator")


def number(cell):
    return float(cell.strip("*×").replace(",", ""))


def draw_ratios(axes):
    rows = [row for row in table("performance.md", "Beside its peers") if row[1].endswith("/s")]
    works = [f"{row[0]}\n({row[2].split()[0]})" for row in rows]
    bars = axes.barh(works, [number(row[3]) for row in rows], color="#4f56d9")
    axes.bar_label(bars, fmt="%g×", padding=3)
    axes.axvline(1, color="gray", linestyle=":")
    axes.set_title("Pombo's rate over its peer's")


def draw_cpu(axes):
    rows = table("performance.md", "Where the time goes")
    works, left = [row[0] for row in rows], [0] * len(rows)
    for column, part in enumerate(PARTS, 1):
        widths = [number(row[column]) for row in rows]
        axes.barh(works, widths, left=left, label=part)
        left = [start + width for start, width in zip(left, widths, strict=True)]
    axes.legend(frameon=False)
    axes.set_title("CPU for one event or delivery, in µs")


if __name__ == "__main__":
    figure, panels = pyplot.subplots(1, 2, figsize=(12, 4), layout="constrained")
    for draw, axes in zip((draw_ratios, draw_cpu), panels, strict=True):
        draw(axes)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs/performance.png", dpi=100)
