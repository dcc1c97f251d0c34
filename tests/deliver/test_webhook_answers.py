"""What a sender makes of the bytes that a receiver answers with."""

import asyncio
import time
from contextlib import closing

import pytest

from tests.support.receiver import Reply
from tests.support.webhooks import new_message, new_sender

OK = b"HTTP/1.1 200 OK\r\n"
BODY = b"content-length: 2\r\n\r\nok"
CHUNKS = b"transfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"

# The connection is in a known state after each of these.
SOUND = [
    OK + BODY,
    OK + CHUNKS,
    OK + b"transfer-encoding: chunked\r\n\r\n2;a=b\r\nok\r\n0\r\nx-sum: 1\r\n\r\n",
    OK + "x-name: João\r\n".encode("latin-1") + BODY,
    OK + b"x-long: " + b"x" * 100_000 + b"\r\n" + BODY,
    b"\r\n" + OK + BODY,
    b"HTTP/1.1 200\r\n" + BODY,
    b"HTTP/1.1 200 OK\ncontent-length: 2\n\nok",
    b"HTTP/1.0 200 OK\r\nconnection: keep-alive\r\n" + BODY,
    b"HTTP/1.0 100 Continue\r\n\r\n" + OK + BODY,
    b"HTTP/1.1 100 Continue\r\nconnection: close\r\ncontent-length: 0\r\n\r\n" + OK + BODY,
    b"HTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n" + OK + BODY,
    OK + b"connection: upgrade\r\nupgrade: h2\r\n" + BODY,
]
# These break a rule of HTTP, but leave no doubt about the body.
ODD = [
    OK + b"set-cookie: a=b\x01c\r\n" + BODY,
    OK + b"set-cookie: a=b\x7f\x00c\r\n" + CHUNKS,
    OK + b"x-folded: a\r\n b\r\n\tc\r\n" + BODY,
    OK + b"x-space : a\r\n" + BODY,
    OK + b"x(odd)name: a\r\n" + BODY,
    OK + b"no colon\r\n" + BODY,
    OK + b"x-return: a\rb\r\n" + BODY,
    OK + b"content-length: 2\r\n" + BODY,
    b"HTTP/1.1  200  OK\r\n" + BODY,
    b"HTTP/1.2 200 OK\r\n" + BODY,
    b"HTTP/2 200\r\n" + BODY,
    b"http/1.1 200 OK\r\n" + BODY,
]
# After these, nobody can say where the next answer would begin.
IN_DOUBT = [
    OK + b"content-length: 5\r\n" + BODY,
    OK + b"content-length: 2, 2\r\n\r\nok",
    OK + b"content-length: -1\r\n\r\n",
    OK + b"content-length: " + b"9" * 5000 + b"\r\n\r\n",
    OK + b"content-length: 12\r\n" + CHUNKS,
    OK + b"transfer-encoding: chunked\r\n\r\nok\r\n",
    OK + BODY + b" and more",
    OK + BODY + b"HTTP/1.1 500 Next\r\n",
    OK + BODY + b"HTTP/1.1 500 Next\r\ncontent-length: 3\r\n\r\nbad",
    b"HTTP/1.0 200 OK\r\nconnection: keep-alive\r\n" + CHUNKS,
    b"HTTP/1.1 204 No Content\r\ncontent-length: 2\r\n\r\n",
    b"HTTP/1.1 204 No Content\r\ntransfer-encoding: chunked\r\n\r\n",
]


class Verbatim(Reply):
    """Sent as it is, on a connection that stays open."""

    def encode(self):
        return self.body


def in_pieces(answer):
    async def reply(request):
        size = len(answer) // 200 + 1
        for start in range(0, len(answer) - 1, size):
            request.writer.write(answer[start : min(start + size, len(answer) - 1)])
            await asyncio.sleep(0)
        return Verbatim(body=answer[-1:])

    return reply


async def first_of_two(receiver):
    with closing(new_sender(receiver.url)) as sender:
        first, second = [await sender.attempt(new_message()) for _ in range(2)]
    assert (second.status, second.response, len(receiver.requests)) == (200, "", 2)
    return first


def name(answer):
    return repr(answer[:70])


@pytest.mark.parametrize("send", [lambda answer: Verbatim(body=answer), in_pieces], ids=["whole", "pieces"])
@pytest.mark.parametrize("answer", SOUND + ODD, ids=name)
async def test_the_status_line_decides(new_receiver, answer, send):
    receiver = await new_receiver(send(answer))

    attempt = await first_of_two(receiver)

    assert (attempt.status, attempt.error, attempt.response) == (200, None, "ok")
    assert receiver.connections == (1 if answer in SOUND else 2)


@pytest.mark.parametrize("answer", IN_DOUBT, ids=name)
async def test_a_connection_whose_framing_is_in_doubt_is_not_used_again(new_receiver, answer):
    receiver = await new_receiver(Verbatim(body=answer))

    attempt = await first_of_two(receiver)

    assert (attempt.error, receiver.connections) == (None, 2)
    assert "bad" not in attempt.response


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (b"HTTP/1.1 500 Oops\r\nx: \x01\r\n" + BODY, "webhook_status_500"),
        (
            b"HTTP/1.1 101 Switching\r\nconnection: upgrade\r\nupgrade: x\r\n\r\n" + OK + BODY,
            "webhook_status_101",
        ),
        (b"HTTP/1.1 2000 OK\r\n" + BODY, "webhook_connection_failed"),
        (b"HTTP/1.1 099 Low\r\n\r\n" + OK + BODY, "webhook_connection_failed"),
        (b"SSH-2.0-server\r\n", "webhook_connection_failed"),
        (b"<p>" + OK + BODY, "webhook_connection_failed"),
        (b"HTTP/1.1 100 Continue\r\n\r\n" * 30_000 + OK + BODY, "webhook_connection_failed"),
        (b"\r\n" * 200_000, "webhook_connection_failed"),
    ],
    ids=name,
)
async def test_anything_else_fails(new_receiver, answer, error):
    assert (await first_of_two(await new_receiver(Verbatim(body=answer)))).error == error


@pytest.fixture(params=["BRT3", "JST-9"])
def far_from_utc(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    "form",
    [
        "%a, %d %b %Y %H:%M:%S GMT",
        "%A, %d-%b-%y %H:%M:%S GMT",
        "%a %b %e %H:%M:%S %Y",
        "%a, %d %b %Y %H:%M:%S -0000",
        "\r\n %a, %d %b %Y\r\n\t%H:%M:%S GMT",
    ],
)
async def test_a_date_in_retry_after_is_utc(new_receiver, far_from_utc, form):
    due = int(time.time()) + 600
    receiver = await new_receiver(Reply(503, {"Retry-After": time.strftime(form, time.gmtime(due))}))

    attempt = await first_of_two(receiver)

    assert due - time.time() <= attempt.retry_after_seconds <= 600


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        (b"retry-after:\t7 \r\n", 7),
        (b"retry-after: 7\r\nretry-after: 7\r\n", 7),
        (b"x: \x01\r\nretry-after: 7\r\n", 7),
        (b"x-retry-after: 7\r\n", 0),
        (b"retry-after: soon\r\n", 0),
        (b"retry-after: -7\r\n", 0),
        (b"retry-after: Sun, 06 Nov 99999999999999999999 08:49:37 GMT\r\n", 0),
    ],
)
async def test_other_forms_of_retry_after(new_receiver, headers, seconds):
    early = b"HTTP/1.1 103 Early Hints\r\nretry-after: 99\r\n\r\n"
    receiver = await new_receiver(Verbatim(body=early + b"HTTP/1.1 429 Slow\r\n" + headers + BODY))

    assert (await first_of_two(receiver)).retry_after_seconds == seconds
