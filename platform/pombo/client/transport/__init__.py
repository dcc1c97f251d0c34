"""HTTP/1.1 to one server, on h11 and asyncio. With httpx or aiohttp, the client would need ten packages or more."""

from .origin import Origin
from .pool import Answer, NotSentError, Pool, TransportError

__all__ = ["Answer", "NotSentError", "Origin", "Pool", "TransportError"]
