import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { type PomboEvent, type VerifyOptions, verifyWebhook, verifyWebhookBatch } from "pombo-client";

import { main } from "./main.js";

interface Sent {
  body: string;
  headers: Record<string, string>;
}

main({
  single: (_, { body, headers }: Sent, secret: string, options?: VerifyOptions) =>
    verifyWebhook(Buffer.from(body), headers, secret, options),

  batch(_, { body, headers }: Sent, secret: string) {
    assert.throws(() => verifyWebhook(body, headers, secret), {
      name: "TypeError",
      message: /verifyWebhookBatch/,
    });
    return verifyWebhookBatch(body, headers, secret);
  },

  async forms(_, { body, headers }: Sent, secret: string) {
    const event = verifyWebhook(body, headers, secret);
    const request = new Request("http://localhost", { method: "POST", body, headers });
    const capitals = Object.fromEntries(
      Object.entries(headers).map(([name, value]) => [name.toUpperCase(), value]),
    );
    const inLargerBuffer = new TextEncoder().encode(`[${body}]`).subarray(1, -1);
    assert.deepEqual(verifyWebhook(await request.arrayBuffer(), request.headers, secret), event);
    assert.deepEqual(verifyWebhook(inLargerBuffer, capitals, `${secret}\n`), event);
    assert.deepEqual(verifyWebhookBatch(body, headers, secret), [event]);
    assert.throws(() => verifyWebhook(JSON.parse(body) as never, headers, secret), /not parsed/);
    for (const bad of [undefined as never, "", "whsec_", "ask_123"]) {
      assert.throws(() => verifyWebhook(body, headers, bad), {
        name: "TypeError",
        message: /signing_secret/,
      });
    }
    assert.throws(() => verifyWebhook(body, headers, secret, { toleranceSeconds: NaN }), RangeError);
    return event;
  },

  refusals: (_, requests: Sent[], secret: string) =>
    requests.map(({ body, headers }) => {
      const refusal = { name: "PomboError", code: "invalid_signature", status: 401 };
      assert.throws(() => verifyWebhookBatch(body, headers, secret), refusal);
      try {
        return verifyWebhook(body, headers, secret);
      } catch (error) {
        return (error as Error).message;
      }
    }),

  async receive(pombo) {
    const server = createServer();
    await once(server.listen(0, "127.0.0.1"), "listening");
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    const { signing_secret = "" } = await pombo.subscriptions.create({
      types: ["*"],
      delivery: { mode: "webhook", url },
    });
    const received = new Promise<PomboEvent[]>((resolve) =>
      server.on("request", async (request, response) => {
        const body = await buffer(request);
        resolve(
          [request.headers, request.headersDistinct].map((each) => verifyWebhook(body, each, signing_secret)),
        );
        response.end();
        server.close();
      }),
    );
    await pombo.publish({ type: "order.paid", data: { id: 2n ** 63n - 1n, name: "olá" } });
    return (await received).map(({ data }) => data);
  },
});
