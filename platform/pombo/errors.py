"""The errors that reach users: a coded one for a call, and a one-line one for a process that cannot start."""

from pombo.client.errors import STATUS_OF_CODE as STATUS_OF_CODE
from pombo.client.errors import PomboError as PomboError

# Why one event of a call was rejected while the others went on.
REJECTION_CODES = (
    "invalid_event",
    "invalid_type",
    "data_required",
    "payload_too_large",
    "invalid_idempotency_key",
    "unknown_field",
    "schema_violation",
    "unknown_type",
)


# The drivers of Kafka and Postgres class each failure once, by what must happen next:
#
#   away, busy      wait and try again; the API answers 503
#   misconfigured   the same, but it lasts until an operator acts, so it is logged as an error and raises an alert
#   poison          set the record aside and go on; raises an alert
#   bug             any other exception: the API answers 500, and a processor exits


class UnavailableError(PomboError):
    """Kafka or Postgres did not answer in time. A write's outcome is unknown; trying again is safe."""

    kind = "away"
    may_have_committed = False  # true if Postgres was sent a statement, and its answer never came

    def __init__(self, message: str) -> None:
        super().__init__("service_unavailable", message)


class BusyError(UnavailableError):
    """The server works, but had no room for this now."""

    kind = "busy"


class TooSlowError(BusyError):
    """The server ended a statement at its time limit, and so nothing of it was written. A smaller one may do."""


class MisconfiguredError(UnavailableError):
    """The server works and refuses: a right, a topic or a table is not as Pombo needs it."""

    kind = "misconfigured"


class SetupError(Exception):
    """A process cannot start. The message is one line that names the cause."""


class PoisonError(Exception):
    """A record can never be handled as it is. The message must not quote it."""


class WorkspaceDeletedError(PoisonError):
    """Its records are dropped, since `aside` would keep them for ever."""


def subscription_not_found() -> PomboError:
    return PomboError(
        "subscription_not_found", "this workspace has no such subscription; list them to see the ids"
    )
