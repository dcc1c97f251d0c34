"""A processor that Kafka cannot tell of a rebalance gives way to the one that has taken its partitions."""

from pombo.kafka import topics
from tests.support.prometheus import scrape
from tests.support.stack import eventually


async def sent_by(processor):
    return (await scrape(processor.url)).by("pombo_webhook_duration_seconds_count", "outcome")["success"]


async def test_of_two_processors_with_the_same_partitions_only_the_newer_sends(new_deployment, receiver):
    deployment = await new_deployment()
    _, older = await deployment.start_all("api", "process")
    tenant = await deployment.new_tenant()
    await tenant.subscribe(url=receiver.url, rate_per_second=50)
    await tenant.publish_all([{"type": "order.paid", "data": 1}] * 5000)
    await receiver.wait_for(1)

    # Under another prefix it is in a group of its own, so the older one hears nothing from Kafka, as in a split.
    prefix = deployment.topic("apart.")
    await topics.create(deployment.settings.model_copy(update={"topic_prefix": prefix}))
    newer = await deployment.start("process", "deliver", POMBO_TOPIC_PREFIX=prefix)

    async def sends_alone(sender, other):
        before, target = await sent_by(other), await sent_by(sender) + 50

        async def has_sent():
            return await sent_by(sender) >= target

        await eventually(has_sent)
        return await sent_by(other) == before

    await eventually(lambda: sends_alone(newer, older), timeout=15)
    await newer.kill()
    await receiver.wait_for(len(receiver.requests) + 50)
