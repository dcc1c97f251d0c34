"""moto's SQS, which checks each request's signature and permission."""

import asyncio
import contextlib
import json
import secrets
import sys

from aiobotocore.config import AioConfig
from aiobotocore.session import AioSession

from pombo_cli.embedded.child import Child
from pombo_cli.embedded.ports import HOST, free_port, is_listening
from tests.support.destinations.server import MAX_MESSAGE_BYTES, Gate, Server, Target
from tests.support.stack import watched_logs

REGION = "sa-east-1"
_UNSIGNED_CALLS = 6  # those that make the two users


class SqsServer(Server):
    """`port` passes no gate. `admin` is a client that may do anything; a target's keys may only send."""

    mode = "sqs"

    @contextlib.asynccontextmanager
    async def running(self):
        self.port, self._session = free_port(), AioSession()
        moto = Child("moto", self.folder / "moto.pid", self.folder / "moto.log")
        watched_logs.add(moto.log)
        async with contextlib.AsyncExitStack() as exits:
            exits.push_async_callback(moto.kill)
            await moto.spawn(
                [sys.executable, "-Pm", "moto.server", "--host", HOST, "--port", str(self.port)],
                env={
                    "INITIAL_NO_AUTH_ACTION_COUNT": str(_UNSIGNED_CALLS),
                    "AWS_EC2_METADATA_DISABLED": "true",
                },
            )
            await moto.wait_until(lambda: is_listening(self.port))
            async with self._client("iam", "none", "none") as iam:
                # On AWS the first of these covers the second.
                self.secrets = await self._new_user(
                    iam, "sender", ["sqs:SendMessage", "sqs:SendMessageBatch"]
                )
                admin = await self._new_user(iam, "admin", ["*"])
            self.admin = await exits.enter_async_context(self._client("sqs", *admin))
            self._admin_keys = admin
            self.gate = await exits.enter_async_context(Gate(self.port))
            yield self

    def _client(self, service, key_id, secret):
        return self._session.create_client(
            service,
            REGION,
            endpoint_url=f"http://{HOST}:{self.port}",
            aws_access_key_id=key_id,
            aws_secret_access_key=secret,
            config=AioConfig(proxies={}, defaults_mode="legacy"),
        )

    async def _new_user(self, iam, name, actions):
        policy = {
            "Version": "2012-10-17",
            "Statement": [{"Effect": "Allow", "Action": actions, "Resource": "*"}],
        }
        await iam.create_user(UserName=name)
        await iam.put_user_policy(UserName=name, PolicyName=name, PolicyDocument=json.dumps(policy))
        key = (await iam.create_access_key(UserName=name))["AccessKey"]
        return key["AccessKeyId"], key["SecretAccessKey"]

    async def keys_that_may(self, *actions):
        async with self._client("iam", *self._admin_keys) as iam:
            key_id, secret = await self._new_user(iam, secrets.token_hex(6), actions)
        return {"access_key_id": key_id, "secret_access_key": secret}

    async def new_target(self, *, fifo=False):
        """Its `messages` are those that have been read, with their attributes."""
        name, messages, reading = secrets.token_hex(6) + ".fifo" * fifo, [], asyncio.Lock()
        attributes = {"MaximumMessageSize": str(MAX_MESSAGE_BYTES)} | ({"FifoQueue": "true"} if fifo else {})
        url = (await self.admin.create_queue(QueueName=name, Attributes=attributes))["QueueUrl"]

        async def receive():
            options = {"MaxNumberOfMessages": 10, "MessageSystemAttributeNames": ["All"]}
            return (await self.admin.receive_message(QueueUrl=url, **options)).get("Messages")

        async def read():
            async with reading:
                while found := await receive():
                    messages.extend(found)
                    entries = [
                        {"Id": each["MessageId"], "ReceiptHandle": each["ReceiptHandle"]} for each in found
                    ]
                    await self.admin.delete_message_batch(QueueUrl=url, Entries=entries)
            return [each["Body"].encode() for each in messages]

        delivery = {
            "mode": self.mode,
            "queue_url": f"http://{HOST}:{self.gate.port}/123456789012/{name}",
            "region": REGION,
            "access_key_id": self.secrets[0],
            "secret_access_key": self.secrets[1],
        }
        target = Target(delivery, read)
        target.messages = messages
        return target

    def with_wrong_credentials(self, target):
        return {"secret_access_key": "wrong"}

    def with_missing_target(self, target):
        return {"queue_url": target.delivery["queue_url"] + "-missing"}
