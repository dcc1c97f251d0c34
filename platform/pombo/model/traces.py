"""The header `traceparent` of W3C Trace Context."""

import re

_HEADER = re.compile(
    r"(?!ff)([0-9a-f]{2})-((?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16})-([0-9a-f]{2})(-.*)?", re.DOTALL
)


def parse_traceparent(header: str) -> str | None:
    """As version 00, or None if it must be ignored. Of a later version, only the ids and the sampled flag are known."""
    if not (match := _HEADER.fullmatch(header.strip(" \t"))):
        return None
    version, ids, flags, more = match.groups()
    if version == "00":
        return None if more else match[0]
    return f"00-{ids}-0{int(flags, 16) & 1}"
