"""The ledger against its model. `LEDGER_MODEL_SEED` gives other histories than the usual ones."""

import asyncio
import itertools
import os
from collections import Counter
from contextlib import aclosing

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from pombo.kafka.offsets import ConsumerOffsets
from pombo.queue import dead_letters
from pombo.runtime.tasks import retry_forever
from pombo.store import rewinds
from tests.support.ledger_machine import GuardedLedger, Ledger


@pytest.mark.parametrize("kind", ["unordered", "ordered", "pushed", "breaker", "ordered breaker"])
async def test_the_ledger_agrees_with_the_model(new_deployment, monkeypatch, kind):
    monkeypatch.setattr(rewinds, "_PAGE", 5)
    monkeypatch.setattr(dead_letters, "_REPLAY_BATCH", 3)
    deployment = await new_deployment()
    await deployment.migrate()
    db, loop, numbers, seen = await deployment.db(), asyncio.get_running_loop(), itertools.count(), Counter()

    def run(work):
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    def machine():
        shape = GuardedLedger if "breaker" in kind else Ledger
        return shape(run, db, progress, f"w{next(numbers)}", kind, its_settings, seen)

    its_settings = deployment.settings
    async with aclosing(ConsumerOffsets(deployment.settings)) as progress:
        await retry_forever(lambda: progress.intake_stored("w0"))  # a new broker has no group coordinator yet
        await asyncio.to_thread(
            run_state_machine_as_test,
            seed(int(chosen))(machine) if (chosen := os.environ.get("LEDGER_MODEL_SEED")) else machine,
            settings=settings(
                max_examples=20,
                stateful_step_count=40,
                phases=[Phase.generate],  # shrinking against a database takes minutes
                suppress_health_check=list(HealthCheck),
            ),
        )

    if "breaker" in kind:
        assert all(seen[what] for what in ("probed", "refunded", "failing", "recovered", "paused")), seen
    elif kind == "pushed":
        assert all(seen[what] for what in ("offered", "prefetched", "released")), seen
    elif not chosen:  # other histories need not reach every path
        assert all(seen[what] for what in ("extended", "rewound", "replayed", "merged")), seen
        assert seen["released"] and seen["expired"], seen
