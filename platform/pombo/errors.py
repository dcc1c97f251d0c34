"""The errors that reach users: a coded one for a call, and a one-line one for a process that cannot start."""

STATUS_OF_CODE = {
    code: status
    for status, codes in {
        400: "invalid_body invalid_query invalid_subscription invalid_delivery invalid_limit invalid_id "
        "invalid_url url_not_https url_has_credentials url_port_not_allowed url_destination_blocked "
        "invalid_schema",
        401: "invalid_credentials",
        403: "forbidden account_required publishable_key_not_allowed origin_not_allowed "
        "secret_key_in_browser",
        404: "subscription_not_found dead_event_not_found event_not_found channel_not_found not_found "
        "source_not_found type_not_found",
        405: "method_not_allowed",
        408: "request_timeout",
        409: "wrong_delivery_mode too_many_subscriptions secret_not_managed channel_taken workspace_exists "
        "idempotency_key_reused source_exists too_many_sources incompatible_schema too_many_types",
        413: "payload_too_large",
        426: "upgrade_required",
        429: "rate_limited too_many_streams",
        431: "headers_too_large",
        500: "internal_error",
        503: "service_unavailable events_disabled signing_unavailable",
    }.items()
    for code in codes.split()
}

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


class PomboError(Exception):
    """A refused call or event. `code` is stable, and `message` says what to change."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        status: int | None = None,
        request_id: str | None = None,
        retry_after_seconds: float | None = None,
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.status = status or STATUS_OF_CODE.get(code, 400)
        self.request_id = request_id
        self.retry_after_seconds = retry_after_seconds

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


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


def subscription_not_found() -> PomboError:
    return PomboError(
        "subscription_not_found", "this workspace has no such subscription; list them to see the ids"
    )
