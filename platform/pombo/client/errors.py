"""The API's coded error, which the server raises too."""

import sys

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
        "source_not_found type_not_found erasure_not_found",
        405: "method_not_allowed",
        408: "request_timeout",
        409: "wrong_delivery_mode too_many_subscriptions secret_not_managed channel_taken workspace_exists "
        "idempotency_key_reused source_exists too_many_sources incompatible_schema too_many_types too_many_topics "
        "workspace_enabled",
        413: "payload_too_large",
        426: "upgrade_required",
        429: "rate_limited too_many_streams",
        431: "headers_too_large",
        500: "internal_error",
        503: "service_unavailable events_disabled signing_unavailable",
    }.items()
    for code in codes.split()
}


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

    if sys.version_info < (3, 11):

        def add_note(self, note: str) -> None:
            self.__notes__: list[str] = [*getattr(self, "__notes__", ()), note]
