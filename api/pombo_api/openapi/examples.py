"""A body for each request, by its schema's name, that works as it is in `/docs` on a fresh `pombo up`.

Without one, that page makes up a body with every field, which the API refuses.
"""

from typing import Any

WORKSPACE = "default"
_IDS = ["evt_01JFZ0V8Q3T5N7W9XK2M4B6C8D"]

EXAMPLES: dict[str, dict[str, Any]] = {
    "Publication": {"event": {"type": "order.paid", "data": {"order": 7}}},
    "NewSpec": {"name": "billing", "types": ["order.*"], "delivery": {"mode": "pull"}},
    "SubscriptionPatch": {"types": ["order.*", "invoice.*"]},
    "Rotation": {"overlap_seconds": 3600},
    "Range": {"since": "2026-01-01T00:00:00Z"},
    "PullRequest": {"max": 10},
    "Ack": {"ids": _IDS},
    "Nack": {"ids": _IDS, "delay_seconds": 10},
    "Extend": {"ids": _IDS, "lease_seconds": 60},
    "Selection": {"since": "2026-01-01T00:00:00Z"},
    "Resend": {"ids": _IDS},
    "ReplayTarget": {},
    "Discard": {"until": "2026-01-01T00:00:00Z"},
    "NewErasure": {"ids": _IDS},
    "TestEvent": {"type": "order.paid"},
    "Declaration": {
        "description": "A parcel has left the warehouse.",
        "schema": {"type": "object", "required": ["order"], "properties": {"order": {"type": "integer"}}},
        "examples": [{"order": 7}],
    },
    "NewToken": {"ttl_seconds": 3600},
    "SettingsPatch": {"portal": {"name": "Shop", "color": "#1a73e8"}},
    "NewTicket": {"types": ["order.*"], "ttl_seconds": 600},
    "NewSource": {"name": "stripe", "kind": "stripe", "secret": "whsec_from_your_endpoint"},
    "SourcePatch": {"secret": "whsec_the_next_one", "overlap_seconds": 3600},
    "Assignment": {"seat": "agent-1"},
    "NewWorkspace": {"id": "shop"},
    "WorkspaceChange": {"events_per_second": 50_000},
    "NewKey": {"workspace": WORKSPACE, "application": "checkout"},
    "KeyChange": {"rate": 6000},
}
