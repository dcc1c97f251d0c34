"""The works that are compared, and the paired runs that compare them."""

import statistics
from dataclasses import asdict, dataclass, replace

from pombo_cli.bench import generator
from pombo_cli.bench.load import Load


@dataclass(frozen=True)
class Work:
    title: str
    load: Load
    peers: tuple[str, ...]
    figures: tuple[str, ...] = ("delivered_per_second",)

    def load_for(self, side, scale):
        load = replace(self.load, count=max(round(self.load.count * scale), 1))
        if side == "outpost" and load.batch > 1:
            return replace(load, batch=1, connections=32, count=min(load.count, 20_000))
        if side == "jetstream-synced":
            return replace(load, count=load.count // 10 + 1)
        return load


_SINGLY = Load("webhook", count=10_000, batch=1, connections=32)

WORKS = {
    "accept": Work(
        "Accepted, 100 a call",
        Load("accept", count=200_000),
        ("jetstream", "jetstream-synced", "kafka"),
        ("accepted_per_second",),
    ),
    "pull": Work(
        "Publish, pull, ack", Load("pull", count=100_000), ("jetstream", "jetstream-synced", "kafka")
    ),
    "webhook": Work("Webhooks, 1 a call", _SINGLY, ("outpost",)),
    "webhook-batch": Work("Webhooks, 100 a call", Load("webhook", count=20_000), ("outpost",)),
    "batches": Work(
        "The same, delivered in batches", Load("webhook", count=100_000, webhook_batch=100), ("outpost",)
    ),
    "fanout": Work("Fan-out to 10 webhooks", replace(_SINGLY, count=2000, fanout=10), ("outpost",)),
    "latency": Work(
        "Webhooks at 200 a second", replace(_SINGLY, count=2000, rate=200), ("outpost",), ("p50", "p99")
    ),
}


def _figure(run, name):
    return run[name] if name in run else (run["delivery_latency_ms"] or {}).get(name, 0)


def summarize(work, runs):
    """A row for each figure and peer. Its ratio is the median of the rounds' ratios, Pombo over the peer."""
    rows = []
    for figure in work.figures:
        values = {side: [_figure(run, figure) for run in its] for side, its in runs.items()}
        for peer in [side for side in runs if side != "pombo"] or [None]:
            pairs = zip(values["pombo"], values[peer], strict=True) if peer else ()
            ratios = [ours / theirs for ours, theirs in pairs if theirs]
            rows.append(
                {
                    "work": work.title,
                    "figure": figure if figure.endswith("second") else f"{figure}_ms",
                    "pombo": statistics.median(values["pombo"]),
                    "peer": peer,
                    "theirs": statistics.median(values[peer]) if peer else None,
                    "ratio": round(statistics.median(ratios), 2) if ratios else None,
                }
            )
    return rows


async def compare(work, targets, rounds, scale, on_run):
    """Each side's runs. After an uncounted warm-up, the sides take turns, in the opposite order each round."""
    runs = {side: [] for side in ("pombo", *work.peers) if side in targets}
    for side in runs:
        await generator.run(targets[side], work.load_for(side, scale / 5))
    for round in range(rounds):
        for side in reversed(runs) if round % 2 else runs:
            load = work.load_for(side, scale)
            runs[side].append({"load": asdict(load), **asdict(await generator.run(targets[side], load))})
            on_run(side, runs[side][-1])
    return runs
