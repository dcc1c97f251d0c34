"""The time that each customer's filters may take of one batch, for which the workspace's other events wait."""

import math
from collections import defaultdict

from pombo.subscriptions.filters import runner

LATER = "later"  # in place of a verdict; no error reads like this
_SECONDS = 0.03


class Allowances:
    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._spent_seconds: defaultdict[str | None, float] = defaultdict(float)

    async def first_verdicts(self, asked: list[tuple[str | None, runner.Question]]) -> list[runner.Verdict]:
        """As `runner.first_verdicts`, with each question's customer. Once one's time is spent, it gets `LATER`."""
        verdicts: list[runner.Verdict] = [LATER] * len(asked)
        places = [
            place for place, (customer, _) in enumerate(asked) if self._spent_seconds[customer] < _SECONDS
        ]
        if not places:
            return verdicts
        answers = await runner.brief_answers(self._workspace, [asked[place][1] for place in places])
        for place, (verdict, seconds) in zip(places, answers or [(LATER, math.inf)], strict=False):
            verdicts[place] = verdict
            self._spent_seconds[asked[place][0]] += seconds
        unanswered = places[len(answers) or 1 :]
        return verdicts[: unanswered[0]] if unanswered else verdicts
