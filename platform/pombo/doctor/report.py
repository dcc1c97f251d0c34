"""Findings, and how a check's refusals and warnings become some."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal, NamedTuple

from pombo.errors import PomboError, SetupError

Status = Literal["ok", "warning", "error", "skipped"]


class Finding(NamedTuple):
    check: str
    status: Status
    message: str  # unless it is `ok`, it says what to change


class Check(logging.Handler):
    """Takes Pombo's log while it runs, so that all of which a starting role would warn is a finding too."""

    def __init__(self, name: str, findings: list[Finding]) -> None:
        super().__init__(logging.WARNING)
        self._check = name
        self._findings = findings

    def add(self, status: Status, message: str) -> None:
        self._findings.append(Finding(self._check, status, " ".join(message.split())))

    def ok(self, message: str) -> None:
        """Counts only if this check has found nothing else."""
        if all(finding.check != self._check for finding in self._findings):
            self.add("ok", message)

    def emit(self, record: logging.LogRecord) -> None:
        self.add("warning", record.getMessage())


class Report:
    def __init__(self) -> None:
        self.findings: list[Finding] = []

    def failed(self) -> bool:
        return any(each.status == "error" for each in self.findings)

    def skip(self, *names: str, reason: str) -> None:
        self.findings += [Finding(name, "skipped", reason) for name in names]

    @asynccontextmanager
    async def check(self, name: str, timeout_seconds: float = 90) -> AsyncIterator[Check]:
        """Whatever the block raises is this check's error, and the next one runs."""
        check, log = Check(name, self.findings), logging.getLogger("pombo")
        log.addHandler(check)
        try:
            async with asyncio.timeout(timeout_seconds):
                yield check
        except (SetupError, PomboError) as error:
            check.add("error", str(error))
        except Exception as error:  # its message may quote a secret
            check.add("error", f"the check could not finish ({type(error).__name__}); see the server's log")
        finally:
            log.removeHandler(check)
