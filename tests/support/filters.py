"""Sample data for filters, and a way to run one without a server."""

import json

from pombo.subscriptions import filters

ORDER = {
    "amount": 100,
    "rate": 1.5,
    "country": "BR",
    "email": "joão@example.com",
    "coupon": None,
    "tags": ["new", "gift"],
    "content-type": "a // b",
    "items": [{"sku": "free"}, {"sku": "a1", "price": 5}, {"sku": "b2", "price": 150}],
}
# The costliest that we know of within a customer's budget. It matches a list that holds the number that it is given.
COSTLY_FILTER = "event.data.exists(x, " + "timestamp(x) == x || " * 12 + "x == {})"
NUMBERS = [1] * 8000
ODD_VALUES = [
    "1e400",
    "-1e-400",
    "9" * 5000,
    "-" + "9" * 20,
    r'"\ud800"',
    r'{"\udc00x":"\uD83D"}',
    r'"\\ud800\u0000"',
    '{"a":1,"a":2}',
    "[" * 63 + "]" * 63,
]


def passes(expression, data=ORDER):
    data = data if isinstance(data, str) else json.dumps(data)
    envelope = f'{{"type":"order.paid","time":"2026-12-25T16:53:46.123Z","data":{data}}}'.encode()
    return filters.Judge().passes(envelope, filters.program(expression))
