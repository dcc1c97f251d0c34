"""How any client reaches the cluster, and why it could not."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn

from pombo.errors import MisconfiguredError, SetupError, UnavailableError
from pombo.kafka import failover, oauth, sasl, tls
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

failover.install()
sasl.install()


def classify(error: Exception) -> UnavailableError:
    """For any `KafkaError` or `OSError` of a client that has started."""
    cause = type(error).__name__
    if isinstance(error, _NAMED_REFUSALS) and error.args:
        names = error.args[0]  # a topic, a set of them, a group, or a sentence that ends with the group
        cause += " for " + (", ".join(sorted(names)) if isinstance(names, set) else str(names).split()[-1])
    if isinstance(error, oauth.TokenError):
        cause = str(error)
    if isinstance(error, errors.InvalidSessionTimeoutError):
        return MisconfiguredError(
            "Kafka refuses POMBO_KAFKA_SESSION_SECONDS; keep it within the brokers' "
            "group.min.session.timeout.ms and group.max.session.timeout.ms"
        )
    if isinstance(error, _REFUSALS):
        return MisconfiguredError(f"Kafka refuses Pombo ({cause}); check its ACLs and the topics' settings")
    return UnavailableError(f"Kafka is unavailable ({cause}); try again")


def hidden_topics_error(cluster: Any) -> Exception | None:
    """The error that a consumer only logs, if its metadata says that it may not see some of its topics."""
    hidden = cluster.unauthorized_topics
    return errors.TopicAuthorizationFailedError(set(hidden)) if hidden else None


def _sign_in(settings: Settings) -> dict[str, Any]:
    mechanism = settings.kafka_security_protocol.startswith("SASL") and settings.kafka_sasl_mechanism
    if mechanism == "OAUTHBEARER":
        return {"sasl_mechanism": mechanism, "sasl_oauth_token_provider": oauth.tokens(settings)}
    if settings.kafka_oauth_token_url:
        raise SetupError(
            "POMBO_KAFKA_OAUTH_TOKEN_URL needs POMBO_KAFKA_SASL_MECHANISM to be OAUTHBEARER, "
            "and POMBO_KAFKA_SECURITY_PROTOCOL to be SASL_SSL or SASL_PLAINTEXT"
        )
    if not mechanism:
        return {}
    if not (settings.kafka_username and settings.kafka_password):
        raise SetupError("SASL needs POMBO_KAFKA_USERNAME and POMBO_KAFKA_PASSWORD")
    return {
        "sasl_mechanism": mechanism,
        "sasl_plain_username": settings.kafka_username,
        "sasl_plain_password": settings.kafka_password.get_secret_value(),
    }


def client_options(settings: Settings) -> dict[str, Any]:
    """How any aiokafka client reaches the cluster."""
    return {
        "bootstrap_servers": settings.require_kafka(),
        "client_id": "pombo",
        "security_protocol": settings.kafka_security_protocol,
        "ssl_context": tls.context(settings),
        "request_timeout_ms": int(TIMEOUT_SECONDS * 1000),
        **_sign_in(settings),
    }


def addresses(servers: list[str]) -> list[tuple[str, int]]:
    return [(host, port) for host, port, _ in collect_hosts(servers)]


def _is_about_our_certificate(failure: BaseException) -> bool:
    """With TLS 1.3 the broker's alert comes after the handshake, as the cause of a closed connection."""
    alert = failure if isinstance(failure, ssl.SSLError) else failure.__cause__
    return isinstance(alert, ssl.SSLError) and bool(re.search("ALERT_.*(CERTIFICATE|UNKNOWN_CA)", str(alert)))


async def _diagnose(settings: Settings, failure: Exception) -> str:
    """Why the cluster could not be used. aiokafka only logs why a connection failed, so this makes another."""
    options = client_options(settings)
    host, port, _ = collect_hosts(options.pop("bootstrap_servers"))[0]
    try:
        (await create_conn(host, port, **options)).close()
    except ssl.SSLCertVerificationError as error:
        return f"its certificate is not trusted ({error.verify_message}); check POMBO_KAFKA_CA_FILE"
    except oauth.TokenError as error:
        return str(error)
    except errors.SaslAuthenticationFailed as error:
        if settings.kafka_sasl_mechanism == "OAUTHBEARER":
            reason = " ".join(str(error.args[0]).split())
            return f"it refused the token ({reason}); check POMBO_KAFKA_OAUTH_SCOPE, and the issuer and audience that it expects"
        return "it refused POMBO_KAFKA_USERNAME and POMBO_KAFKA_PASSWORD"
    except errors.UnsupportedSaslMechanismError:
        return f"it does not offer {settings.kafka_sasl_mechanism}; check POMBO_KAFKA_SASL_MECHANISM"
    except (errors.KafkaError, OSError) as error:
        failure = error
    if _is_about_our_certificate(failure):
        if settings.kafka_cert_file:
            return "it refused the certificate in POMBO_KAFKA_CERT_FILE; check its issuer and its dates"
        return "it asks for a client certificate; set POMBO_KAFKA_CERT_FILE and POMBO_KAFKA_KEY_FILE"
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
