export { Pombo, type PomboOptions } from "./client.js";
export { PomboError } from "./base/error.js";
export { rawJson, type RawJson } from "./base/json.js";
export { verifyWebhook, verifyWebhookBatch, type VerifyOptions, type WebhookHeaders } from "./webhooks.js";
export type { CallOptions, Logger } from "./base/connection.js";
export type { PublishOptions } from "./calls/publishing.js";
export type { ConsumeOptions, Handler } from "./consume/consumer.js";
export type { Stream, StreamOptions } from "./stream.js";
export type * from "./types.js";
