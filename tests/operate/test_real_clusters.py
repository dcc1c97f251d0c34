"""Every role on a Kafka with TLS, client certificates, SASL, OAuth and ACLs, and a Postgres that takes only TLS."""

import asyncio
import contextlib
import re
import shlex
import signal
import time
from datetime import datetime

import httpx
import pytest
import trustme
from aiokafka import AIOKafkaProducer
from aiokafka.admin import NewTopic
from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest
from cryptography.hazmat.primitives import serialization

from pombo.errors import SetupError
from pombo.kafka import connection, topics
from pombo.kafka.offsets import ConsumerOffsets
from pombo.migrate import migrate
from pombo_cli.embedded.ports import HOST, free_port
from tests.support import manual, tools
from tests.support.doctor import have_offsets_topic, troubles
from tests.support.pairing import pair
from tests.support.producers import KafkaSource, event
from tests.support.prometheus import scrape
from tests.support.secured import PASSWORD, SESSION_SECONDS, SecuredServers
from tests.support.stack import Deployment, eventually, run
from tests.support.tenant import expect
from tests.support.tokens import CLIENT_SECRET, OTHER_AUDIENCE


@pytest.fixture(scope="module")
async def secured(tmp_path_factory):
    """With one more listener, `astray`, which advertises an address where nothing listens."""
    servers = SecuredServers(tmp_path_factory.mktemp("secured"))
    servers.astray, servers.advertised = (f"{HOST}:{free_port()}" for _ in range(2))
    properties = servers.kafka.properties
    properties["advertised.listeners"] = f"{properties['listeners']},ASTRAY://{servers.advertised}"
    properties["listeners"] += f",ASTRAY://{servers.astray}"
    properties["listener.security.protocol.map"] += ",ASTRAY:PLAINTEXT"
    properties["group.min.session.timeout.ms"] = 6000  # Kafka's default
    async with servers.running():
        yield servers


@pytest.fixture(autouse=True)
def no_proxy_for_tokens(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def new_secured(secured, tmp_path, exits):
    """A deployment whose Kafka user has the ACLs that the manual lists, but for the operations in `without`."""

    async def new_secured(*, without=(), **variables):
        deployment = Deployment(secured.for_set_up, tmp_path, **{**secured.variables(), **variables})
        await secured.allow_as_the_manual_says(deployment, without)
        return await exits.enter_async_context(deployment)

    return new_secured


async def carry_an_event(deployment, receiver):
    """From the gateway through every stage to a webhook, with the offsets committed."""
    tenant = await deployment.new_tenant()
    await tenant.subscribe(url=receiver.url)
    published = await tenant.publish()
    await pair(tenant, deployment.gateway_url, deployment.variables["WAHA_WEBHOOK_HMAC_KEY"])
    assert {request.json()["type"] for request in await receiver.wait_for(2)} == {
        "order.paid",
        "pairing.paired",
    }
    assert published in receiver.event_ids

    async def no_stage_lags():
        lags = (await scrape(deployment.url)).by("pombo_stage_lag_seconds", "stage")
        return lags == dict.fromkeys(("store", "deliver", "providers", "sources"), 0)

    await eventually(no_stage_lags)
    # Upkeep needs the right to do this too, but only days later.
    keep_nothing = deployment.settings.model_copy(update={"topic_retention_days": 0})
    async with contextlib.aclosing(ConsumerOffsets(keep_nothing)) as progress:
        await progress.trim_intake()
    assert await deployment.read_topic("intake") == []
    for role in deployment.roles:
        assert "Authoriz" not in role.log.read_text()


@pytest.mark.parametrize(
    ("protocol", "mechanism"), [("SASL_SSL", "PLAIN"), ("SASL_PLAINTEXT", "SCRAM-SHA-256")]
)
async def test_every_role_works_over(protocol, mechanism, secured, new_secured, receiver):
    deployment = await new_secured(**secured.variables(protocol, mechanism))
    await deployment.start_all()
    await carry_an_event(deployment, receiver)


async def test_without_the_right_to_create_topics_it_names_them_and_then_works(
    secured, new_secured, receiver
):
    """Over SASL_SSL with SCRAM-SHA-512."""
    deployment = await new_secured(without=["Create"])
    refused = await deployment.command("migrate")
    assert refused.returncode == 1
    [line] = refused.stderr.splitlines()
    with pytest.raises(SetupError, match=deployment.topic("intake")):
        await topics.check(deployment.settings)

    # An administrator who does just what the line says.
    wanted = [
        NewTopic(name, 2, 1, topic_configs=dict(re.findall(r"([a-z.]+)=([\w-]+)", clause)))
        for clause in line.split(";")
        for name in re.findall(rf"{deployment.name}[a-z.]+", clause)
    ]
    configs = {topic.name: topic.topic_configs for topic in wanted}
    assert configs.keys() == set(map(deployment.topic, topics.ALL))
    assert configs[deployment.topic("intake")] == {"max.message.bytes": "8388608", "retention.ms": "-1"}
    async with secured.admin() as admin:
        await admin.create_topics(wanted)

    await deployment.start_all()
    await carry_an_event(deployment, receiver)


async def test_a_kafka_source_works_under_the_rights_of_before_and_shows_its_lag(secured, new_secured):
    deployment = await new_secured()
    await deployment.start_all("api")
    await secured.take_away(
        [
            ("Topic", deployment.topic(""), "Create"),
            *(("Topic", deployment.topic("in."), each) for each in ("Create", "Delete")),
        ]
    )
    tenant = await deployment.new_tenant()
    topic, labels = deployment.topic(f"in.{tenant.workspace}.orders"), ("pombo_source_lag_records", "source")
    refused = expect(await tenant.http.post("/sources", json={"name": "orders", "kind": "kafka"}), 503)
    assert topic in refused["error"]["message"]

    async with secured.admin() as admin:
        await admin.create_topics(
            [NewTopic(topic, 1, 1, topic_configs={"message.timestamp.type": "LogAppendTime"})]
        )
    async with AIOKafkaProducer(bootstrap_servers=secured.kafka.address) as producer:
        await producer.send_and_wait(topic, event(0))
        source = await KafkaSource.create(deployment, tenant)

        async def lags():
            metrics = await scrape(deployment.url)
            return metrics.by(*labels) == {"orders": 1} and metrics.by(
                "pombo_stage_lag_seconds", "stage"
            ).get("kafka")

        await eventually(lags)
        await deployment.start("process", "store", "deliver", "providers", "upkeep")
        await source.counts_reach(1)
        await source.delete()  # its topic stays
        await producer.send_and_wait(topic, event(1))
    await (await KafkaSource.create(deployment, tenant)).counts_reach(1)
    await tenant.stats_reach(published=2)
    assert (await scrape(deployment.url)).by(*labels) == {"orders": 0}


async def test_a_refused_connection_names_its_cause(secured, new_secured):
    deployment = await new_secured()
    good, url = dict(deployment.variables), deployment.database_url
    wrong_password = {"POMBO_KAFKA_PASSWORD": "not-the-password"}
    for variables, cause in [
        (wrong_password, "refused POMBO_KAFKA_USERNAME and POMBO_KAFKA_PASSWORD"),
        ({**wrong_password, "POMBO_KAFKA_SASL_MECHANISM": "PLAIN"}, "refused POMBO_KAFKA_USERNAME and"),
        ({"POMBO_KAFKA_PASSWORD": None}, "SASL needs POMBO_KAFKA_USERNAME and POMBO_KAFKA_PASSWORD"),
        ({"POMBO_KAFKA_CA_FILE": secured.other_ca_file}, "certificate is not trusted.*POMBO_KAFKA_CA_FILE"),
        ({"POMBO_KAFKA_CA_FILE": None}, "certificate is not trusted.*POMBO_KAFKA_CA_FILE"),
        ({"POMBO_KAFKA": f"localhost:{secured.ports['SASL_SSL']}"}, "not valid for 'localhost'"),
        ({"POMBO_KAFKA_SECURITY_PROTOCOL": "PLAINTEXT"}, "POMBO_KAFKA_SECURITY_PROTOCOL"),
        ({"POMBO_KAFKA_SECURITY_PROTOCOL": "SSL"}, "POMBO_KAFKA_SECURITY_PROTOCOL"),
        ({"POMBO_DATABASE_URL": url.replace(secured.postgres.password, "not-the-password")}, "password auth"),
        ({"POMBO_DATABASE_URL": url.replace("/ca.pem", "/other-ca.pem")}, "certificate verify failed"),
        ({"POMBO_DATABASE_URL": url.replace("/ca.pem", "/missing.pem")}, "sslrootcert"),
        ({"POMBO_DATABASE_URL": url.replace("@127.0.0.1", "@localhost")}, "not valid for 'localhost'"),
        ({"POMBO_DATABASE_URL": url.replace("verify-full", "disable")}, "no encryption"),
        ({"POMBO_DATABASE_URL": url.partition("&sslrootcert")[0]}, "add sslrootcert=system"),
        ({"POMBO_DATABASE_URL": url.replace(f":{secured.postgres.password}", "")}, "password"),
        ({"POMBO_DATABASE_URL": f"{url}&ssl_mode=require"}, 'unrecognized.*"ssl_mode"'),
    ]:
        deployment.variables = {**good, **variables}
        with pytest.raises(SetupError, match=cause) as refusal:
            await migrate(deployment.settings)
        assert not re.search(f"{PASSWORD}|{secured.postgres.password}|not-the-password", str(refusal.value))


async def test_each_role_ends_with_one_line_when_it_is_refused(secured, new_secured):
    deployment = await new_secured()
    await deployment.migrate()
    untrusted = deployment.database_url.replace("/ca.pem", "/other-ca.pem")
    refusals = [
        (deployment.add("gateway", POMBO_KAFKA_CA_FILE=secured.other_ca_file), "certificate is not trusted"),
        (deployment.add("process", POMBO_KAFKA_PASSWORD="not-the-password"), "POMBO_KAFKA_PASSWORD"),
        (deployment.add("api", POMBO_DATABASE_URL=untrusted), "certificate verify failed"),
    ]
    await asyncio.gather(*(role.launch() for role, _ in refusals))
    for role, cause in refusals:
        await asyncio.wait_for(role.wait(), 30)
        [line] = role.log.read_text().splitlines()
        assert role.returncode == 1
        assert cause in line


async def test_metrics_go_on_without_the_part_whose_server_is_away(secured, new_secured):
    deployment = await new_secured()
    await deployment.start_all("api")
    await (await deployment.new_tenant()).subscribe()

    async def shows(kafka, postgres):
        metrics = await scrape(deployment.url)
        assert metrics.by("pombo_dependency_up", "dependency") == {"kafka": kafka, "postgres": postgres}
        assert len(metrics.by("pombo_stage_lag_seconds", "stage")) == 4 * kafka
        assert len(metrics.by("pombo_depth", "subscription")) == postgres
        return metrics.by("pombo_http_request_duration_seconds_count", "route")

    await eventually(lambda: shows(kafka=1, postgres=1))
    secured.kafka.send_signal(signal.SIGSTOP)
    try:
        await eventually(lambda: shows(kafka=0, postgres=1))
    finally:
        secured.kafka.send_signal(signal.SIGCONT)
    await secured.postgres.stop()
    try:
        await eventually(lambda: shows(kafka=1, postgres=0))
    finally:
        await secured.postgres.start()
    await eventually(lambda: shows(kafka=1, postgres=1))


async def misconfigured_count(role):
    return (await scrape(role.url)).by("pombo_errors_total", "kind")["misconfigured"]


async def test_a_session_shorter_than_the_brokers_allow_is_named_as_the_cause(new_secured):
    deployment = await new_secured(POMBO_KAFKA_SESSION_SECONDS=3)
    await deployment.migrate()
    store = deployment.add("process", "store")
    await store.launch()
    await eventually(lambda: "Kafka refuses POMBO_KAFKA_SESSION_SECONDS; keep it" in store.log.read_text())


async def test_an_acl_that_is_taken_away_is_reported_loses_nothing_and_heals(secured, new_secured, exits):
    deployment = await new_secured()
    await deployment.migrate()
    api, store = await asyncio.gather(deployment.start("api"), deployment.start("process", "store"))
    tenant, prefix, intake = await deployment.new_tenant(), deployment.topic(""), deployment.topic("intake")
    subscription, accepted = await tenant.subscribe(), [await tenant.publish()]
    await tenant.stats_reach(published=1)
    http = await exits.enter_async_context(httpx.AsyncClient(trust_env=False))

    async def store_answers(status):
        return (await http.get(f"{store.url}/health")).status_code == status

    async def publishing_answers(status):
        response = await tenant.http.post("/events", json={"event": {"type": "order.paid", "data": 1}})
        accepted.extend(each["event_id"] for each in response.json().get("accepted", []))
        return response.status_code == status and response.text

    @contextlib.asynccontextmanager
    async def without(grants, role, cause):
        count, log_start = await misconfigured_count(role), len(role.log.read_text())
        await secured.take_away(grants)
        yield
        await eventually(lambda: re.search(f" error .*{cause}", role.log.read_text()[log_start:]))
        assert await misconfigured_count(role) > count
        await secured.allow(grants)
        await eventually(lambda: publishing_answers(202))
        await tenant.stats_reach(published=len(accepted))
        await eventually(lambda: store_answers(200))

    async with without([("Topic", prefix, "Write")], api, "TopicAuthorizationFailed"):
        answer = await eventually(lambda: publishing_answers(503))
        assert f"TopicAuthorizationFailedError for {intake}); check its ACLs" in answer

    async with without(
        [("Group", prefix, "Read")], store, f"GroupAuthorizationFailedError for {prefix}store"
    ):
        await eventually(lambda: store_answers(503))
        assert await publishing_answers(202)

    cannot_read = f"store stage cannot read.*TopicAuthorizationFailedError for {intake}"
    async with without([("Topic", prefix, "Read")], store, cannot_read):
        await eventually(lambda: store_answers(503))
        assert await publishing_answers(202)

    # With no right at all, a topic is hidden, and a new member of the group is simply given none of it.
    rights = [("Topic", prefix, "Read"), ("Topic", prefix, "Write"), ("Topic", intake, "Delete")]
    async with without(rights, store, cannot_read):
        count = await misconfigured_count(store)

        async def is_refused_again_and_again():
            return await misconfigured_count(store) >= count + 3

        await eventually(is_refused_again_and_again)
        assert await store_answers(503)
        assert "check its ACLs" in await eventually(lambda: publishing_answers(503))

    assert [each["event_id"] for each in await tenant.receive(subscription, len(accepted))] == accepted
    assert api.running and store.running


async def test_a_url_as_a_host_hands_it_out_works_and_is_verified(secured, new_secured):
    deployment = await new_secured()
    query = "sslrootcert=system&channel_binding=require&connect_timeout=10&application_name=shop&work_mem=9MB"
    url = f"{deployment.database_url.partition('?')[0]}?{query}"
    trusted, untrusted = await asyncio.gather(
        *(
            deployment.command("migrate", POMBO_DATABASE_URL=url, SSL_CERT_FILE=file)
            for file in (secured.ca_file, secured.other_ca_file)
        )
    )
    assert trusted.returncode == 0, trusted.stderr
    assert trusted.stderr.count("cannot honour channel_binding") == 1
    assert trusted.stderr.count("Pombo sets application_name itself") == 1
    assert "certificate verify failed" in untrusted.stderr.splitlines()[-1]


async def use_the_other_clients(deployment):
    """Those that `carry_an_event` leaves out. Returns a check that they still work."""
    tenant = await deployment.new_tenant()
    await tenant.subscribe(mode="kafka", topic="orders", retry={"max_attempts": 1})
    source = await KafkaSource.create(deployment, tenant)
    rounds = 0

    async def check():
        nonlocal rounds
        rounds += 1
        await source.kcat([event(rounds)])
        await tenant.stats_reach(completed=rounds)

    await check()
    listed = await deployment.command("aside", "list")
    assert listed.returncode == 0, listed.stderr
    return check


async def refusal_with(deployment, variables):
    deployment.variables |= variables
    with pytest.raises(SetupError) as refusal:
        await topics.check(deployment.settings)
    return str(refusal.value)


async def test_every_client_shows_its_certificate_but_not_to_a_tenants_cluster(
    secured, new_secured, receiver, tmp_path
):
    deployment = await new_secured(**secured.certificate_variables(tmp_path))
    await deployment.start_all()
    await carry_an_event(deployment, receiver)
    await use_the_other_clients(deployment)

    tenant = await deployment.new_tenant()

    async def trial(port):
        cluster = {
            "brokers": [f"127.0.0.1:{port}"],
            "tls": True,
            "ca_certificate": secured.ca_file.read_text(),
        }
        made = await tenant.subscribe(mode="kafka", topic="missing", **cluster)
        return expect(await tenant.http.post(f"{tenant.path(made)}/test"), 200)["error"]

    assert await trial(secured.ports["SSL"]) == "kafka_not_found"
    assert await trial(secured.mutual_port) in ("kafka_connection_failed", "kafka_tls_failed")


async def test_a_wrong_certificate_names_its_cause(secured, new_secured, tmp_path):
    good = secured.certificate_variables(tmp_path)
    deployment = await new_secured(**good)
    certificate, key = "POMBO_KAFKA_CERT_FILE", "POMBO_KAFKA_KEY_FILE"
    foreign = secured.certificate_variables(tmp_path / "foreign", authority=trustme.CA())
    expired = secured.certificate_variables(tmp_path / "expired", not_after=datetime(2020, 1, 1))
    (encrypted := tmp_path / "encrypted.key").write_bytes(
        serialization.load_pem_private_key(good[key].read_bytes(), None).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(b"passphrase"),
        )
    )
    for variables, cause in [
        ({certificate: None, key: None}, "asks for a client certificate"),
        (foreign, f"refused the certificate in {certificate}"),
        (expired, f"refused the certificate in {certificate}"),
        ({certificate: tmp_path / "missing.pem"}, f"{certificate}: Path does not point to a file"),
        ({certificate: good[key], key: good[certificate]}, f"{certificate} must be readable, and hold a PEM"),
        ({key: foreign[key]}, "hold the PEM key of the certificate"),
        ({key: None}, "hold the PEM key of the certificate"),
        ({key: encrypted}, "without a passphrase"),
        ({certificate: None}, f"{key} needs {certificate}"),
        ({"POMBO_KAFKA_SECURITY_PROTOCOL": "PLAINTEXT"}, "to be SSL or SASL_SSL"),
    ]:
        assert cause in await refusal_with(deployment, good | variables)


async def test_a_running_client_takes_up_a_replaced_certificate(secured, new_secured, tmp_path, caplog):
    deployment = await new_secured(**secured.certificate_variables(tmp_path))
    await deployment.migrate()
    options = connection.client_options(deployment.settings)
    [address] = connection.addresses(options.pop("bootstrap_servers"))

    async def sees_its_topic():
        with contextlib.closing(await create_conn(*address, **options)) as opened:
            [(error_code, *_)] = (await opened.send(MetadataRequest([deployment.topic("intake")]))).topics
        return not error_code

    assert await sees_its_topic()
    (tmp_path / "client.key").write_text("")
    assert await sees_its_topic()
    assert "the files that were read before stay in use" in caplog.text
    secured.certificate_variables(tmp_path, user="stranger")
    assert not await sees_its_topic()


async def test_no_call_fails_as_tokens_expire_and_a_token_server_that_is_away_is_named(
    secured, new_secured, receiver
):
    deployment = await new_secured(**secured.oauth_variables())
    api, *_ = await deployment.start_all()
    await carry_an_event(deployment, receiver)
    tenant, check_the_others = await deployment.new_tenant(), await use_the_other_clients(deployment)
    await tenant.subscribe(mode="kafka", topic="orders", retry={"max_attempts": 1})
    tokens, accepted = secured.tokens, []
    until, granted_before = time.monotonic() + tokens.lifetime_seconds + 2, len(tokens.granted)

    async def publish():
        while time.monotonic() < until:
            accepted.append(await tenant.publish())

    await asyncio.gather(*(publish() for _ in range(4)))
    await tenant.stats_reach(published=len(accepted), completed=len(accepted))
    await check_the_others()
    assert len(tokens.granted) > granted_before
    for role in deployment.roles:
        assert not re.search("starts again|unavailable| error ", role.log.read_text())

    async def publishing_answers(status):
        response = await tenant.http.post("/events", json={"event": {"type": "order.paid", "data": 1}})
        return response.status_code == status

    await tokens.stop()
    try:
        await eventually(lambda: publishing_answers(503))  # which shows that the broker ends a session
    finally:
        await tokens.start()
    assert "the token server at POMBO_KAFKA_OAUTH_TOKEN_URL cannot be reached" in api.log.read_text()
    await eventually(lambda: publishing_answers(202))
    await check_the_others()
    logged = "".join(role.log.read_text() for role in deployment.roles)
    assert not any(secret in logged for secret in (CLIENT_SECRET, *tokens.granted))


async def test_a_token_that_cannot_be_had_or_is_refused_names_its_cause(secured, new_secured, new_receiver):
    good, url = secured.oauth_variables(), "POMBO_KAFKA_OAUTH_TOKEN_URL"
    deployment = await new_secured(**good)
    web_page, broken, down = await new_receiver(), await new_receiver(answer=502), await new_receiver()
    await down.stop()
    for variables, cause in [
        ({"POMBO_KAFKA_OAUTH_CLIENT_SECRET": "not-the-secret"}, "_CLIENT_SECRET (invalid_client)"),
        ({"POMBO_KAFKA_OAUTH_CLIENT_SECRET": None}, "OAUTHBEARER needs"),
        ({"POMBO_KAFKA_OAUTH_SCOPE": "unknown"}, "refused POMBO_KAFKA_OAUTH_SCOPE"),
        ({"POMBO_KAFKA_OAUTH_SCOPE": OTHER_AUDIENCE}, 'refused the token ({"status":"invalid_token"})'),
        ({url: down.url}, "cannot be reached ([Errno 111] Connection refused)"),
        ({url: good[url].replace("127.0.0.1", "localhost")}, "not valid for 'localhost'"),
        ({url: broken.url}, "gave no token (status 502)"),
        ({url: web_page.url}, "without a valid access_token"),
        ({"POMBO_KAFKA_SASL_MECHANISM": None}, "to be OAUTHBEARER"),
    ]:
        refusal = await refusal_with(deployment, good | variables)
        assert cause in refusal
        assert "not-the-secret" not in refusal


async def test_a_connection_with_a_password_outlives_its_session(secured, new_secured):
    deployment = await new_secured(**secured.variables("SASL_PLAINTEXT", "SCRAM-SHA-512"))
    options = connection.client_options(deployment.settings)
    [address] = connection.addresses(options.pop("bootstrap_servers"))
    with contextlib.closing(await create_conn(*address, **options)) as opened:
        await asyncio.sleep(SESSION_SECONDS + 0.2)
        answers = await asyncio.gather(*(opened.send(MetadataRequest([])) for _ in range(3)))
    assert all(answer.brokers for answer in answers)


async def test_the_doctor_names_a_broker_that_advertises_a_wrong_address(secured, new_secured):
    deployment = await new_secured(POMBO_KAFKA_SECURITY_PROTOCOL="PLAINTEXT")
    found = await troubles(deployment, POMBO_KAFKA=secured.astray)
    assert re.match(
        f"error: broker 1 gives its address as {secured.advertised}.*advertised.listeners", found["kafka"]
    )
    assert found["topics"] == "skipped: it needs Kafka"


async def test_the_doctor_misses_each_acl_of_the_manual_and_no_other(secured, tmp_path, exits):
    deployment = await exits.enter_async_context(
        Deployment(secured.for_set_up, tmp_path, **secured.variables())
    )
    rights = [
        (resource, deployment.topic(manual.quoted(prefix)[0].removeprefix("pombo.")), operation, purpose)
        for resource, prefix, operations, purpose in manual.table("managed-services.md", "Kafka's ACLs")
        for operation in manual.quoted(operations)
    ]

    async def misses(expected):
        found = (await troubles(deployment)).get("acls", "")
        pattern = r"^(\w+): .* --allow-principal User:pombo (.*) --(topic|group) (\S+) "
        assert {
            (kind.title(), prefix, operation, status == "warning")
            for status, operations, kind, prefix in re.findall(pattern, found, re.M)
            for operation in operations.split()[1::2]
        } == {(*right, purpose.startswith("Optional")) for *right, purpose in expected}
        return [found]

    await misses(rights)
    async with secured.admin() as admin:
        assert not [name for name in await admin.list_topics() if name.startswith(deployment.name)]
    await secured.allow_as_the_manual_says(deployment)
    await deployment.migrate()
    await have_offsets_topic(deployment)
    await eventually(lambda: misses([]))
    assert await troubles(deployment) == {
        "kafka_clock": "skipped: Kafka tells its time only in KRaft mode, to a user with Describe on the cluster"
    }

    # `Write` lets the topics be seen, so this is told by the list of rights and not by a refusal.
    await secured.take_away([rights[0][:3]])
    [advice] = await eventually(lambda: misses(rights[:1]))
    command = shlex.split(advice.partition("kafka-acls.sh ")[2])
    command[1] = secured.kafka.address
    mended = await run(*await tools.kafka_program("org.apache.kafka.tools.AclCommand"), *command)
    assert mended.returncode == 0, mended.stderr
    await eventually(lambda: misses([]))
