-- The table as users have it in their own migrations. Every later relay must work with it, so never edit this.
CREATE TABLE pombo_outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    type text NOT NULL,
    data json NOT NULL,
    idempotency_key text,
    ordering_key text,
    deliver_at timestamptz,
    customer text,
    seat text,
    tier text,
    -- Why Pombo rejected the row. Set it to NULL to send the row again.
    error text,
    -- The relay's own: leave these to their defaults.
    row_key uuid NOT NULL DEFAULT gen_random_uuid(),
    transaction_id xid8 NOT NULL DEFAULT pg_current_xact_id(),
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
CREATE INDEX pombo_outbox_by_transaction ON pombo_outbox (transaction_id);
