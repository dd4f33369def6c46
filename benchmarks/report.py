"""Turns a folder of results into Markdown, and draws latency against size."""

from pathlib import Path

import orjson

from benchmarks.results import Result, markdown_table


def write_report(folder: Path, plot: Path) -> None:
    results = [Result(**orjson.loads(path.read_bytes())) for path in sorted(folder.glob("*.json"))]
    if not results:
        raise SystemExit(f"{folder} holds no results; run a part first, or name their folder with --out")
    blocks = ["# Targets"]
    for store in sorted({result.store for result in results}):
        targets = {
            f"{work} ({result.part}, {result.rows:,} rows)": cells
            for result in results
            if result.store == store
            for work, cells in result.targets.items()
        }
        blocks.append(markdown_table(f"On {store}", targets))
    text = "\n\n".join([*blocks, "# Figures", *(result.markdown() for result in results)])
    (folder / "report.md").write_text(text, encoding="utf-8")
    print(text)
    if any(result.part == "scale" for result in results):
        draw_latency(results, plot)
        print(f"The plot is in {plot}")


def draw_latency(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullFormatter, StrMethodFormatter

    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    by_size = sorted(results, key=lambda result: result.rows)
    # The largest run of each part on each store.
    largest = {(result.part, result.store): result for result in by_size}
    for store, colour in (("postgres", "tab:blue"), ("sqlite", "tab:cyan")):
        if scale := largest.get(("scale", store)):
            points = scale.tables["Rows"]
            sizes = [int(size.replace(",", "")) for size in points]
            for percentile, style in (("p50", "o-"), ("p99", ":")):
                times = [float(cells[f"{percentile} ms"]) for cells in points.values()]
                axes.plot(sizes, times, style, color=colour, label=f"nearfar on {store}, {percentile}")
    if peers := largest.get(("peers", "postgres")):
        others = {name: cells for name, cells in peers.tables["Recall"].items() if "nearfar" not in name}
        for number, (name, cells) in enumerate(others.items(), 1):
            axes.plot(peers.rows, float(cells["p50 ms"]), "D", color=f"C{number}", label=f"{name}, p50")
    axes.set(xscale="log", yscale="log", xlabel="Rows in the namespace", ylabel="Recall over HTTP, ms")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    low, high = axes.get_ylim()
    axes.set_yticks([tick for tick in (0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500) if low <= tick <= high])
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=140)
