"""The providers, played by the tests: bodies of their shapes with invented values, signed as they sign."""

import hmac
import json
import secrets

from pombo.kafka.records import Record
from pombo.sources import ingest, providers
from tests.support.stack import PROVIDER_SECRETS, eventually
from tests.support.tenant import expect

PATHS = {"waha": "/webhooks/waha", "meta": "/webhooks/whatsapp", "asaas": "/webhooks/asaas"}
SECONDS, TIME = 1_780_000_000, "2026-05-28T20:26:40.000Z"
MARKER = "zq7marker"


class Open(str):
    """A string that an event may show or depend on. Every other string of a sample is content."""


CHAT, US, PHONE = Open("5511900000001@c.us"), Open("5511900000002@c.us"), Open("5511900000003")


def fresh():
    return Open(secrets.token_hex(8))


def credentials(provider, body):
    if provider == "asaas":
        return {"asaas-access-token": PROVIDER_SECRETS["ASAAS_WEBHOOK_TOKEN"]}
    if provider == "waha":
        key = PROVIDER_SECRETS["WAHA_WEBHOOK_HMAC_KEY"].encode()
        return {"x-webhook-hmac": hmac.digest(key, body, "sha512").hex()}
    key = PROVIDER_SECRETS["WABA_APP_SECRET"].encode()
    return {"x-hub-signature-256": "sha256=" + hmac.digest(key, body, "sha256").hex()}


def compact(body):
    return json.dumps(body, separators=(",", ":"), ensure_ascii=False).encode()


def marked(value, chance):
    """The marker in every string that is not `Open`, and in unknown fields of each object, by name and by value."""
    if isinstance(value, dict):
        unknown = {"extra": chance.choice([MARKER, [MARKER], {"id": MARKER}]), MARKER: {"id": MARKER}}
        fields = [*unknown.items(), *((name, marked(each, chance)) for name, each in value.items())]
        return dict(chance.sample(fields, len(fields)))
    if isinstance(value, list):
        return [marked(each, chance) for each in value]
    if type(value) is str:
        return chance.choice([MARKER, MARKER + value, value + MARKER])
    assert isinstance(value, Open | int | float | None)
    return value


def translated(provider, body, headers=None):
    """The events of a body, which is JSON or bytes, as the stage reads them from the gateway's records."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    records = ingest.records_of(providers.BY_NAME[provider], headers or {}, body)
    events = [ingest.read(Record(f"provider.{provider}", 0, 0, key, value)) for key, value, _ in records]
    return [each for event in events for each in (*event.preceded_by, event)]


def waha(identity, event, payload, **top):
    me = {"id": "5511900000002@c.us", "pushName": "Padaria Sol"}
    return {
        "event": Open(event),
        "session": Open(identity),
        "me": me,
        "engine": "GOWS",
        "payload": payload,
        **top,
    }


def waha_status(identity, status, **top):
    return waha(
        identity, "session.status", {"status": Open(status), "data": {"challenge": "c2VncmVkbw"}}, **top
    )


def waha_message(identity, event="message", **payload):
    usual = {
        "id": fresh(),
        "timestamp": SECONDS,
        "from": CHAT,
        "fromMe": False,
        "body": "Olá, pão de queijo? 🧀",
    }
    return waha(identity, event, {**usual, "_data": {"notifyName": "Iara"}, **payload})


def meta_body(*changes, account="900100"):
    entry = {"id": Open(account), "changes": list(changes)}
    return {"object": Open("whatsapp_business_account"), "entry": [entry]}


def meta_change(identity, field="messages", **value):
    metadata = {"display_phone_number": "5511900000002", "phone_number_id": Open(identity)}
    contacts = [{"profile": {"name": "Iara"}, "wa_id": "5511900000003"}]
    return {"field": Open(field), "value": {"metadata": metadata, "contacts": contacts, **value}}


def meta_message(kind="text", content=None, **fields):
    content = content or {"body": "Olá, pão de queijo? 🧀"}
    return {
        "from": PHONE,
        "id": fresh(),
        "timestamp": Open(SECONDS),
        "type": Open(kind),
        kind: content,
        **fields,
    }


def meta_status(status, **fields):
    return {
        "id": fresh(),
        "status": Open(status),
        "timestamp": Open(SECONDS),
        "recipient_id": PHONE,
        **fields,
    }


def asaas(identity, event="PAYMENT_RECEIVED", name="payment", **fields):
    subject = {"id": Open("obj_1"), "status": Open("RECEIVED"), "description": "Bolo de fubá", **fields}
    top = {"id": Open(f"evt_9c1e&{fresh()}"), "event": Open(event), "dateCreated": "2026-05-28 17:26:40"}
    return {**top, "account": {"id": Open(identity), "ownerId": None}, name: subject}


def samples(identity):
    """`(provider, body, the event's type, some of its payload)` for each shape, with fresh ids."""

    def of_waha(event, payload):
        return "waha", waha(identity, event, payload, id=fresh())

    def of_meta(field="messages", **value):
        return "meta", meta_body(meta_change(identity, field, **value))

    def received(kind, content):
        return *of_meta(messages=[meta_message(kind, content)]), "message.received", {"kind": kind}

    photo = {"url": "http://waha.test/f/1.jpg", "mimetype": Open("image/jpeg"), "filename": "bolo.jpg"}
    paper = {**photo, "mimetype": Open("application/pdf")}
    card = {"creditCardNumber": "4242", "creditCardToken": "tok-0f3a"}
    thread = {"id": "5511900000003", "messages": [{"id": "h1", "type": "text", "text": {"body": "ontem"}}]}
    template = {"event": "APPROVED", "message_template_id": 7001, "message_template_name": "boas_vindas"}
    text = {"chat_id": CHAT, "kind": "text", "timestamp": TIME}
    # fmt: off
    return [
        ("waha", waha_status(identity, "PASSKEY_REQUIRED"), "pairing.pending", {"state": "pending"}),
        ("waha", waha_status(identity, "WORKING"), "pairing.paired", {"previous_state": "pending"}),
        ("waha", waha_message(identity), "message.received", text),
        ("waha", waha_message(identity, "message.any", fromMe=True, to=CHAT, **{"from": US}), "message.sent", text),
        ("waha", waha_message(identity, fromMe=True, to=None), "message.sent", text),
        ("waha", waha_message(identity, hasMedia=True, media=photo), "message.received", {"kind": "image"}),
        ("waha", waha_message(identity, media=paper, replyTo={"body": "e o pdf?"}), "message.received", {"kind": "document"}),
        ("waha", waha_message(identity, location={"name": "Feira"}), "message.received", {"kind": "location"}),
        ("waha", waha_message(identity, vCards=["BEGIN:VCARD"]), "message.received", {"kind": "contacts"}),
        ("waha", waha_message(identity, timestamp=SECONDS + 0.25), "message.received", {"timestamp": TIME[:-4] + "250Z"}),
        (*of_waha("message", {}), "message.received", dict.fromkeys(("message_id", *text))),
        (*of_waha("message.ack", {"id": fresh(), "from": CHAT, "ack": 2}), "message.status", {"status": "delivered"}),
        (*of_waha("message.ack", {"id": fresh(), "ackName": Open("ERROR")}), "message.status", {"status": "failed"}),
        (*of_waha("message.reaction", {"id": Open("r1"), "reaction": {"text": "👍"}}), "waha.message.reaction", {"id": "r1"}),
        (*of_waha("message.revoked", {"before": {"id": Open("m1"), "body": "ops"}}), "waha.message.revoked", {"id": "m1"}),
        (*of_waha("poll.vote", {"poll": {"id": Open("p1")}, "vote": {"selectedOptions": ["sim"]}}), "waha.poll.vote", {"id": "p1"}),
        (*of_waha("group.v2.join", {"group": {"id": Open("g1"), "subject": "Família"}}), "waha.group.v2.join", {"id": "g1"}),
        (*of_waha("Never Seen..Before!", ["anything"]), "waha.never_seen.before_", {"id": None}),
        (*of_meta(messages=[meta_message()]), "message.received", {**text, "chat_id": PHONE}),
        received("image", {"caption": "bolo", "url": "https://cdn.test/1", "id": "77"}),
        received("location", {"latitude": -23.5, "name": "Feira"}),
        received("contacts", [{"name": {"formatted_name": "Tia Nena"}}]),
        received("interactive", {"type": "button_reply", "button_reply": {"id": "yes", "title": "Sim"}}),
        (*of_meta("smb_message_echoes", message_echoes=[meta_message(to=US)]), "message.sent", {"chat_id": US}),
        (*of_meta(statuses=[meta_status("read")]), "message.status", {"status": "read", "chat_id": PHONE, "timestamp": TIME}),
        (*of_meta(statuses=[meta_status("failed", errors=[{"title": "Bloqueado"}])]), "message.status", {"status": "failed"}),
        (*of_meta("calls", calls=[{"id": Open("c1"), "session": {"sdp": "v=0"}}]), "meta.calls", {"id": "c1"}),
        (*of_meta("calls", statuses=[meta_status("RINGING", id=Open("c1"))]), "meta.calls", {"id": "c1"}),
        (*of_meta("history", history=[{"threads": [thread]}]), "meta.history", {"id": None}),
        ("meta", meta_body({"field": Open("template_update"), "value": template}, account=identity), "meta.template_update", {"id": "7001"}),
        ("asaas", asaas(identity, value=19.9, dueDate=Open("2026-06-01"), externalReference=Open("pedido nº 7"), creditCard=card),
         "billing.payment_received",
         {"object": "payment", "id": "obj_1", "status": "RECEIVED", "value": 19.9, "due_date": "2026-06-01", "external_reference": "pedido nº 7"}),
        ("asaas", asaas(identity, "SUBSCRIPTION_CREATED", "subscription"), "billing.subscription_created", {"object": "subscription", "value": None}),
        ("asaas", asaas(identity, "ACCOUNT_STATUS_APPROVED", "accountStatus"), "billing.account_status_approved", {"object": "accountStatus"}),
    ]
    # fmt: on


class Line:
    """A tenant's channels of one fresh identity, one at each provider, and a subscription to all they bring."""

    @classmethod
    async def open(cls, deployment, tenant, seat="seat-1"):
        line = cls()
        line.deployment, line.tenant, line.identity = deployment, tenant, fresh()
        for provider in PATHS:
            expect(await tenant.http.put(f"/channels/{provider}/{line.identity}", json={"seat": seat}), 200)
        line._subscription = await tenant.subscribe()
        return line

    async def post(self, provider, body, headers=None):
        """Signs the body, which is JSON or bytes, unless `headers` replace that."""
        body = body if isinstance(body, bytes) else compact(body)
        request = self.tenant.http.build_request(
            "POST", self.deployment.gateway_url + PATHS[provider], content=body
        )
        del request.headers["authorization"]
        request.headers.update({**credentials(provider, body), **(headers or {})})
        return await self.tenant.http.send(request)

    async def send(self, provider, *bodies, headers=None):
        for body in bodies:
            response = await self.post(provider, body, headers)
            assert response.status_code == 200, response.text

    async def events(self, *providers):
        """The events since the last call, of all that was sent through these providers: a last one goes behind."""
        last = {
            "waha": waha(self.identity, "last", None, id=fresh()),
            "meta": meta_body(meta_change(self.identity, "last", nonce=fresh())),
            "asaas": asaas(self.identity, "LAST"),
        }
        for provider in providers:
            await self.send(provider, last[provider])
        events = []

        async def has_all():
            if pulled := await self.tenant.pull(
                self._subscription, max=100, wait_seconds=1, lease_seconds=300
            ):
                events.extend(pulled)
            return sum(event["type"].endswith(".last") for event in events) == len(providers)

        await eventually(has_all, 60, interval=0)
        return [event for event in events if not event["type"].endswith(".last")]

    async def messages(self, count=0):
        ours = self.tenant.workspace.encode()
        records = await self.deployment.read_topic(
            "messages", where=lambda r: r.key.startswith(ours), count=count
        )
        return [json.loads(record.value) for record in records]

    async def counted(self, provider, outcome):
        metrics = (await self.tenant.http.get(self.deployment.role("process").url + "/metrics")).text
        name = f'pombo_provider_events_total{{outcome="{outcome}",provider="{provider}"}} '
        return float(metrics.partition(name)[2].partition("\n")[0])
