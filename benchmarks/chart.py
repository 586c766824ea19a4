from matplotlib.figure import Figure


def draw(results, path):
    panels = {
        "Quiet sweep at 50 ms\nmailboxes a second": results["quiet"],
        "Backlog, direct\nmessages a second": results["backlog"]["direct"],
        "Backlog at 50 ms\nmessages a second": results["backlog"]["50 ms"],
    }
    figure = Figure(figsize=(10, 2.4), layout="constrained")
    for axes, (title, rates) in zip(
        figure.subplots(1, 3, sharey=True), panels.items(), strict=True
    ):
        colours = ["#417690" if name == "Mailtide" else "#b8c2c8" for name in rates]
        bars = axes.barh(list(rates), rates.values(), color=colours)
        axes.bar_label(bars, [f"{rate:,.{int(rate < 10)}f}" for rate in rates.values()], padding=3)
        axes.set(xticks=[], xlim=(0, max(rates.values()) * 1.2), ylim=(len(rates) - 0.5, -0.5))
        axes.set_title(title, fontsize=10, loc="left")
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=120)
