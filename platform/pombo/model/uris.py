"""CloudEvents wants a source to be a URI reference, and Pombo takes any name."""

import re
from functools import lru_cache
from urllib.parse import quote

# RFC 3986, section 4.1.
_PLAIN = r"[A-Za-z0-9._~!$&'()*+,;=-]|%[0-9A-Fa-f]{2}"
_AUTHORITY = rf"(?:(?:{_PLAIN}|:)*@)?(?:\[[0-9A-Fa-f:.]+\]|(?:{_PLAIN})*)(?::[0-9]*)?(?![^/?#])"
_REST = rf"(?:{_PLAIN}|[:@/?])*"
_is_reference = re.compile(
    rf"(?:[A-Za-z][A-Za-z0-9+.-]*:|(?![^/?#]*:))(?://{_AUTHORITY}|(?!//)){_REST}(?:#{_REST})?"
).fullmatch


@lru_cache(maxsize=4096)
def uri_reference(name: str) -> str:
    """The name itself if it is one, and else percent-encoded."""
    return name if _is_reference(name) else quote(name)
