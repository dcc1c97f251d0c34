"""What `/health` and `/metrics` have in common in every role."""

import hmac

from pombo.settings import Settings


def may_scrape(settings: Settings, authorization: str) -> bool:
    token = settings.metrics_token
    return token is None or hmac.compare_digest(
        authorization.encode(), f"Bearer {token.get_secret_value()}".encode()
    )


def health(**parts_up: bool) -> tuple[int, dict[str, str]]:
    """The status and body of `/health`."""
    healthy = all(parts_up.values())
    states = {part: "up" if is_up else "down" for part, is_up in parts_up.items()}
    return 200 if healthy else 503, {"status": "ok" if healthy else "unavailable", **states}
