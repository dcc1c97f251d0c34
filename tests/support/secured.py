"""A Kafka and a Postgres that ask for what real clusters ask for."""

import asyncio
import contextlib
import os

import trustme
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.admin import CreateAclsRequest, DeleteAclsRequest
from cryptography.hazmat.primitives import serialization

from pombo_cli.embedded import programs
from pombo_cli.embedded.kafka import Kafka
from pombo_cli.embedded.ports import HOST, free_port
from pombo_cli.embedded.postgres import Postgres
from tests.support import manual
from tests.support.stack import Servers, watched_logs
from tests.support.tokens import AUDIENCE, CLIENT_SECRET, TokenServer
from tests.support.webhooks import server_tls

USER = "pombo"
READER = "reader"  # has the same password, for PLAIN only
PASSWORD = "kafka-test-password"
SESSION_SECONDS = 3  # with SCRAM-SHA-512 over SASL_PLAINTEXT

_PROTOCOLS = {"TLS": "SSL", "SASL": "SASL_PLAINTEXT", "BOTH": "SASL_SSL"}
_SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")
_OAUTH = "org.apache.kafka.common.security.oauthbearer.OAuthBearer"
_LOGIN = "org.apache.kafka.common.security.{}LoginModule required {};"

# The numbers of Kafka's protocol.
_RESOURCES = {"Topic": 2, "Group": 3}
_OPERATIONS = {"Read": 3, "Write": 4, "Create": 5, "Delete": 6, "DescribeConfigs": 10}
_PREFIXED, _ALLOW = 4, 3


class _Kafka(Kafka):
    async def spawn(self, command, **options):
        """A broker reads the keys of tokens only from a URL that Java's own options allow."""
        java, *arguments = command
        url = self.properties["sasl.oauthbearer.jwks.endpoint.url"]
        await super().spawn(
            [java, f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={url}", *arguments], **options
        )


class SecuredServers:
    """`USER` may do only what `allow` grants. `for_set_up` is the test's own way in, which may do anything."""

    def __init__(self, folder):
        self.folder = folder
        self.ca_file, self.other_ca_file = folder / "ca.pem", folder / "other-ca.pem"
        self.authority = authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        trustme.CA().cert_pem.write_to_path(self.other_ca_file)
        self._certificate = authority.issue_cert(HOST)
        self.ports = {protocol: free_port() for protocol in _PROTOCOLS.values()}
        self.mutual_port = free_port()  # asks for a client certificate
        self.tokens = TokenServer(USER, server_tls(authority, HOST))
        self.kafka, self.postgres = self._new_kafka(), Postgres(folder / "postgres")
        self.for_set_up = Servers(self.kafka.address, self.database_url())

    def database_url(self, ca_file=None):
        return f"{self.postgres.url}?sslmode=verify-full&sslrootcert={ca_file or self.ca_file}"

    def variables(self, protocol="SASL_SSL", mechanism="SCRAM-SHA-512"):
        return {
            "POMBO_KAFKA": f"{HOST}:{self.ports[protocol]}",
            "POMBO_KAFKA_SECURITY_PROTOCOL": protocol,
            "POMBO_KAFKA_SASL_MECHANISM": mechanism,
            "POMBO_KAFKA_USERNAME": USER,
            "POMBO_KAFKA_PASSWORD": PASSWORD,
            "POMBO_KAFKA_CA_FILE": self.ca_file,
        }

    def certificate_variables(self, folder, user=USER, authority=None, **dates):
        """Writes the certificate and its key into `folder`."""
        issued = (authority or self.authority).issue_cert("client.test", common_name=user, **dates)
        folder.mkdir(exist_ok=True)
        issued.cert_chain_pems[0].write_to_path(folder / "client.pem")
        issued.private_key_pem.write_to_path(folder / "client.key")
        return self.variables("SSL", None) | {
            "POMBO_KAFKA": f"{HOST}:{self.mutual_port}",
            "POMBO_KAFKA_CERT_FILE": folder / "client.pem",
            "POMBO_KAFKA_KEY_FILE": folder / "client.key",
        }

    def oauth_variables(self):
        return self.variables("SASL_SSL", "OAUTHBEARER") | {
            "POMBO_KAFKA_USERNAME": None,
            "POMBO_KAFKA_PASSWORD": None,
            "POMBO_KAFKA_OAUTH_TOKEN_URL": self.tokens.url,
            "POMBO_KAFKA_OAUTH_CLIENT_ID": USER,
            "POMBO_KAFKA_OAUTH_CLIENT_SECRET": CLIENT_SECRET,
            "POMBO_KAFKA_OAUTH_SCOPE": AUDIENCE,
        }

    def _for_certificates_and_tokens(self):
        keys = self.folder / "jwks.json"
        keys.write_text(self.tokens.public_keys())
        oauth = "listener.name.both.oauthbearer."
        return {
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.ca_file,
            "listener.name.mutual.ssl.client.auth": "required",
            "ssl.principal.mapping.rules": "RULE:.*CN=([^,]*).*/$1/,DEFAULT",
            "listener.name.both.sasl.enabled.mechanisms": ",".join(("PLAIN", *_SCRAM, "OAUTHBEARER")),
            f"{oauth}sasl.jaas.config": _LOGIN.format("oauthbearer.OAuthBearer", ""),
            f"{oauth}sasl.server.callback.handler.class": f"{_OAUTH}ValidatorCallbackHandler",
            f"{oauth}connections.max.reauth.ms": 3_600_000,  # so a session ends when its token does
            "sasl.oauthbearer.jwks.endpoint.url": keys.as_uri(),
            "sasl.oauthbearer.expected.audience": AUDIENCE,
            "sasl.oauthbearer.clock.skew.seconds": 0,
            "listener.name.sasl.scram-sha-512.connections.max.reauth.ms": SESSION_SECONDS * 1000,
        }

    def _new_kafka(self):
        key = serialization.load_pem_private_key(self._certificate.private_key_pem.bytes(), None)
        pkcs8 = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        (self.folder / "broker.pem").write_bytes(pkcs8 + self._certificate.cert_chain_pems[0].bytes())
        properties = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "broker.pem",
            "sasl.enabled.mechanisms": ",".join(("PLAIN", *_SCRAM)),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            **self._for_certificates_and_tokens(),
        }
        logins = {
            "PLAIN": _LOGIN.format("plain.Plain", f'user_{USER}="{PASSWORD}" user_{READER}="{PASSWORD}"'),
            **dict.fromkeys(_SCRAM, _LOGIN.format("scram.Scram", "")),
        }
        for listener in ("sasl", "both"):
            for mechanism, login in logins.items():
                properties[f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config"] = login
        users = [f"--add-scram={mechanism}=[name={USER},password={PASSWORD}]" for mechanism in _SCRAM]
        kafka = _Kafka(self.folder / "kafka", properties=properties, format_options=users)
        listeners = [(name, protocol, self.ports[protocol]) for name, protocol in _PROTOCOLS.items()]
        for name, protocol, port in [*listeners, ("MUTUAL", "SSL", self.mutual_port)]:
            kafka.properties["listeners"] += f",{name}://{HOST}:{port}"
            kafka.properties["listener.security.protocol.map"] += f",{name}:{protocol}"
        return kafka

    async def _start_postgres(self):
        """It is started twice, as the files go in the data folder that the first start makes."""
        await self.postgres.start()
        await self.postgres.stop()
        files = {
            "server.key": self._certificate.private_key_pem.bytes(),
            "server.crt": self._certificate.cert_chain_pems[0].bytes(),
            "pg_hba.conf": b"hostssl all all 127.0.0.1/32 scram-sha-256\n",
        }
        for name, content in files.items():
            path = self.postgres.data / name
            path.write_bytes(content)
            path.chmod(0o600)
            os.chown(path, programs.postgres_identity().get("user", -1), -1)
        self.postgres.settings["ssl"] = "on"
        await self.postgres.start()

    @contextlib.asynccontextmanager
    async def running(self):
        watched_logs.update((self.kafka.log, self.postgres.log))
        try:
            await asyncio.gather(self.kafka.start(), self._start_postgres())
            async with self.tokens:
                yield self
        finally:
            await asyncio.gather(self.kafka.kill(), self.postgres.kill())

    @contextlib.asynccontextmanager
    async def admin(self):
        client = AIOKafkaAdminClient(bootstrap_servers=self.kafka.address)
        try:
            await client.start()
            yield client
        finally:
            await client.close()

    async def allow(self, grants):
        """Each grant is a kind of resource, the start of its names, an operation, and perhaps a user."""
        async with self.admin() as admin:
            for grant in grants:
                [(code, message)] = (
                    await admin._send_request(CreateAclsRequest(*_acl(*grant)))
                ).creation_responses
                assert code == 0, message

    async def allow_as_the_manual_says(self, deployment, without=()):
        await self.allow(
            (resource, deployment.topic(manual.quoted(names)[0].removeprefix("pombo.")), operation)
            for resource, names, operations, _ in manual.table("managed-services.md", "Kafka's ACLs")
            for operation in manual.quoted(operations)
            if operation not in without
        )

    async def take_away(self, grants):
        async with self.admin() as admin:
            for grant in grants:
                answer = await admin._send_request(DeleteAclsRequest(*_acl(*grant)))
                [(code, message, deleted)] = answer.filter_responses
                assert (code, len(deleted)) == (0, 1), message


def _acl(resource, prefix, operation, user=USER):
    return _RESOURCES[resource], prefix, _PREFIXED, f"User:{user}", "*", _OPERATIONS[operation], _ALLOW
