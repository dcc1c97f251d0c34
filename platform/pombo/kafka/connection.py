"""How any client reaches the cluster, and why it could not."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import AIOKafkaConnection, collect_hosts, create_conn
from cachetools.func import ttl_cache

from pombo.errors import MisconfiguredError, SetupError, UnavailableError
from pombo.settings import Settings

TIMEOUT_SECONDS = 4.0

_NAMED_REFUSALS = (errors.TopicAuthorizationFailedError, errors.GroupAuthorizationFailedError)
_REFUSALS = (
    *_NAMED_REFUSALS,
    errors.ClusterAuthorizationFailedError,
    errors.SaslAuthenticationFailed,
    errors.InvalidTopicError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.PolicyViolationError,
)


_send = AIOKafkaConnection.send


def _send_unless_closed(connection: Any, *arguments: Any, **options: Any) -> Any:
    """uvloop raises `RuntimeError` for a write just after a reset, where aiokafka expects at most an `OSError`.

    That would end whichever of a client's tasks made the write, and the client would never again find a new leader.
    """
    if connection._writer is not None and connection._writer.is_closing():
        connection.close()  # so that `send` raises what every caller handles
    return _send(connection, *arguments, **options)


AIOKafkaConnection.send = _send_unless_closed


def classify(error: Exception) -> UnavailableError:
    """For any `KafkaError` or `OSError` of a client that has started."""
    cause = type(error).__name__
    if isinstance(error, _NAMED_REFUSALS) and error.args:
        names = error.args[0]  # a topic, a set of them, a group, or a sentence that ends with the group
        cause += " for " + (", ".join(sorted(names)) if isinstance(names, set) else str(names).split()[-1])
    if isinstance(error, _REFUSALS):
        return MisconfiguredError(f"Kafka refuses Pombo ({cause}); check its ACLs and the topics' settings")
    return UnavailableError(f"Kafka is unavailable ({cause}); try again")


def hidden_topics_error(cluster: Any) -> Exception | None:
    """The error that a consumer only logs, if its metadata says that it may not see some of its topics."""
    hidden = cluster.unauthorized_topics
    return errors.TopicAuthorizationFailedError(set(hidden)) if hidden else None


@ttl_cache(ttl=60)
def _trusting(ca_file: Path | None) -> ssl.SSLContext:
    """Loading certificates holds the event loop, and the readers of Kafka sources connect often."""
    return ssl.create_default_context(cafile=ca_file)


def tls_context(settings: Settings) -> ssl.SSLContext | None:
    if not settings.kafka_security_protocol.endswith("SSL"):
        return None
    try:
        return _trusting(settings.kafka_ca_file)
    except ssl.SSLError:
        raise SetupError("POMBO_KAFKA_CA_FILE must hold PEM certificates") from None


def client_options(settings: Settings) -> dict[str, Any]:
    """How any aiokafka client reaches the cluster."""
    options: dict[str, Any] = {
        "bootstrap_servers": settings.require_kafka(),
        "client_id": "pombo",
        "security_protocol": settings.kafka_security_protocol,
        "ssl_context": tls_context(settings),
        "request_timeout_ms": int(TIMEOUT_SECONDS * 1000),
    }
    if settings.kafka_security_protocol.startswith("SASL"):
        if not (settings.kafka_username and settings.kafka_password):
            raise SetupError("SASL needs POMBO_KAFKA_USERNAME and POMBO_KAFKA_PASSWORD")
        options |= {
            "sasl_mechanism": settings.kafka_sasl_mechanism,
            "sasl_plain_username": settings.kafka_username,
            "sasl_plain_password": settings.kafka_password.get_secret_value(),
        }
    return options


def addresses(servers: list[str]) -> list[tuple[str, int]]:
    return [(host, port) for host, port, _ in collect_hosts(servers)]


async def _diagnose(settings: Settings, failure: Exception) -> str:
    """Why the cluster could not be used. aiokafka only logs why a connection failed, so this makes another."""
    options = client_options(settings)
    host, port, _ = collect_hosts(options.pop("bootstrap_servers"))[0]
    try:
        (await create_conn(host, port, **options)).close()
    except ssl.SSLCertVerificationError as error:
        return f"its certificate is not trusted ({error.verify_message}); check POMBO_KAFKA_CA_FILE"
    except errors.SaslAuthenticationFailed:
        return "it refused POMBO_KAFKA_USERNAME and POMBO_KAFKA_PASSWORD"
    except errors.UnsupportedSaslMechanismError:
        return f"it does not offer {settings.kafka_sasl_mechanism}; check POMBO_KAFKA_SASL_MECHANISM"
    except (errors.KafkaError, OSError) as error:
        failure = error
    return f"{type(failure).__name__}; check POMBO_KAFKA and POMBO_KAFKA_SECURITY_PROTOCOL"


@asynccontextmanager
async def admin(settings: Settings) -> AsyncIterator[Any]:
    """A client for set-up work. Raises `SetupError`."""
    client = AIOKafkaAdminClient(**client_options(settings) | {"request_timeout_ms": 20_000})
    try:
        async with asyncio.timeout(30):
            await client.start()
            yield client
    except (errors.KafkaError, OSError) as error:
        cause = await _diagnose(settings, error)
        raise SetupError(f"cannot use Kafka at {settings.kafka}: {cause}") from error
    finally:
        await client.close()
