import assert from "node:assert/strict";
import type { StreamOptions } from "pombo-client";

import { main, print, sigterm } from "./main.js";

main({
  async follow(pombo, options: StreamOptions, limit: number | null) {
    const stream = await pombo.stream({ ...options, signal: sigterm() });
    print("open");
    const events = [];
    for await (const event of stream) {
      print(event.data_json);
      if (events.push(event) === limit) break;
    }
    return { events, last: stream.lastEventId };
  },

  async unread(pombo) {
    const stream = await pombo.stream();
    stream.close();
    for await (const event of stream) assert.fail(event.event_id);
    await assert.rejects(pombo.stream({ signal: AbortSignal.abort() }), { name: "AbortError" });
    return stream.lastEventId;
  },
});
