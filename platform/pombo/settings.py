"""Every `POMBO_*` setting of the server roles. A test holds the manual's table to these descriptions."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, FilePath, IPvAnyNetwork, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from pombo.errors import SetupError


def _split_commas(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


_Commas = BeforeValidator(_split_commas)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="POMBO_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    database_url: SecretStr | None = Field(
        None, description="Postgres, as a [`postgresql://` URL](#the-database-url)."
    )
    database_direct_url: SecretStr | None = Field(
        None,
        description="Postgres itself, when that URL leads to [a pooler in transaction mode](managed-services.md#postgres-behind-a-pooler).",
    )
    database_pool_size: int = Field(10, ge=4, description="Postgres connections of one process, at most.")

    kafka: str | None = Field(None, description="Kafka's bootstrap servers: `host:port`, comma-separated.")
    kafka_security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = Field(
        "PLAINTEXT", description="`PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`."
    )
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = Field(
        "PLAIN", description="`PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512` or `OAUTHBEARER`."
    )
    kafka_username: str | None = Field(None, description="The SASL user.")
    kafka_password: SecretStr | None = Field(None, description="The SASL password.")
    kafka_ca_file: FilePath | None = Field(
        None, description="PEM certificates to trust for Kafka, in place of the system's."
    )
    kafka_cert_file: FilePath | None = Field(
        None,
        description="A [client certificate](managed-services.md#kafka-with-a-client-certificate), as PEM.",
    )
    kafka_key_file: FilePath | None = Field(
        None, description="Its key, as PEM without a passphrase. Unset: the certificate's file holds it."
    )
    kafka_oauth_token_url: str | None = Field(
        None,
        pattern=r"^https?://\S+$",
        description="Where to get tokens for [`OAUTHBEARER`](managed-services.md#kafka-with-oauth).",
    )
    kafka_oauth_client_id: str | None = Field(None, description="Pombo's client id at that server.")
    kafka_oauth_client_secret: SecretStr | None = Field(None, description="That client's secret.")
    kafka_oauth_scope: str | None = Field(None, description="The scopes to ask for, space-separated.")
    kafka_session_seconds: int = Field(
        6,
        ge=3,
        le=300,
        description="How long a processor may be silent before [the others take its work](operating.md#how-soon-it-recovers).",
    )

    topic_prefix: str = Field(
        "pombo.", pattern=r"^[A-Za-z0-9._-]{1,100}$", description="Starts each topic and consumer group name."
    )
    topic_partitions: int = Field(12, ge=1, description="Partitions of a topic, when it is created.")
    topic_replicas: int | None = Field(
        None,
        ge=1,
        le=100,
        description="Replicas of a topic, when it is created. Unset: 3, or one a broker in a smaller cluster.",
    )
    topic_retention_days: float = Field(
        7, gt=0, description="How long the public and provider topics keep records, when they are created."
    )
    topic_compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = Field(
        "none", description="`none`, `gzip`, `snappy`, `lz4` or `zstd`."
    )

    master_key: SecretStr | None = Field(
        None,
        description="Encrypts the secrets of webhooks and sources, webhooks' headers and brokers' credentials: 32 or more random characters. "
        "Of several, comma-separated, the first encrypts and all decrypt.",
    )
    webhook_allow: Annotated[list[IPvAnyNetwork], NoDecode, _Commas] = Field(
        [],
        description="Networks, comma-separated, that webhooks may reach over HTTP and on any port, and in which brokers may be.",
    )
    customer_webhook_allow: Annotated[list[IPvAnyNetwork], NoDecode, _Commas] = Field(
        [], description="The same for customers' webhooks, to which `POMBO_WEBHOOK_ALLOW` does not apply."
    )
    webhook_proxy: SecretStr | None = Field(
        None,
        description="An HTTP [proxy for all webhooks](managed-services.md#webhooks-through-a-proxy), as `http://user:password@host:port`.",
    )
    webhook_sockets: int = Field(4096, ge=16, description="Webhook attempts under way in one processor.")
    gateway_url: str | None = Field(
        None,
        pattern=r"^https?://[^\s?#]+$",
        description="The gateway's address as senders reach it, which starts each [source's](sources.md) URL.",
    )
    providers: Annotated[list[str] | None, NoDecode, _Commas] = Field(
        None,
        description="Providers that the gateway serves, comma-separated, or `none`. "
        "Unset: `waha`, and each other whose secrets are set.",
    )

    rate_per_minute: int = Field(
        600, ge=0, description="Calls of one credential to one API process, unless its key says otherwise."
    )
    max_subscriptions: int = Field(
        50, ge=1, description="Subscriptions of one workspace, without its customers'."
    )
    max_customer_subscriptions: int = Field(20, ge=1, description="Subscriptions of one customer.")
    max_streams: int = Field(1000, ge=1, description="Open streams of one workspace in one API process.")

    idempotency_hours: float = Field(168, gt=0, description="How long an idempotency key is remembered.")
    event_retention_days: float | None = Field(
        None, gt=0, description="How long events are kept. Unset: for ever."
    )
    dead_retention_days: float = Field(30, gt=0, description="How long dead letters are kept.")
    log_retention_days: float = Field(30, gt=0, description="How long attempts and activity are kept.")
    retention_interval_seconds: float = Field(60, gt=0, description="Time between two passes of retention.")

    metrics_token: SecretStr | None = Field(None, description="When set, `/metrics` needs it as bearer.")
    log_format: Literal["text", "json"] = Field("text", description="`text` or `json`.")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="`debug`, `info`, `warning` or `error`."
    )

    def require_database_url(self) -> str:
        url = self.database_url.get_secret_value().strip() if self.database_url else ""
        if not url.startswith(("postgresql://", "postgres://")):
            raise SetupError("POMBO_DATABASE_URL must be set to a postgresql:// URL")
        return url

    def require_kafka(self) -> list[str]:
        servers = [server.strip() for server in (self.kafka or "").split(",")]
        if not all(server.rpartition(":")[0] and server.rpartition(":")[2].isdigit() for server in servers):
            raise SetupError("POMBO_KAFKA must be set to host:port, or to several joined by commas")
        return servers


def load(**overrides: Any) -> Settings:
    """Read the environment. Raises `SetupError`, naming the first bad variable but never its value."""
    try:
        return Settings(**overrides)
    except ValidationError as error:
        problem = error.errors()[0]
        raise SetupError(f"POMBO_{str(problem['loc'][0]).upper()}: {problem['msg']}") from None
