DO $$
DECLARE
    detached regclass;
BEGIN
    ALTER TABLE pombo.events ADD COLUMN IF NOT EXISTS customer text COLLATE "C";
    -- A day that retention has detached may be attached again, and must then have the same columns.
    FOR detached IN
        SELECT oid FROM pg_class
        WHERE relnamespace = 'pombo'::regnamespace AND relkind = 'r' AND relname ~ '^events_[0-9]{8}$' AND NOT relispartition
    LOOP
        EXECUTE format('ALTER TABLE %s ADD COLUMN IF NOT EXISTS customer text COLLATE "C"', detached);
    END LOOP;
END $$;

-- The row type of the functions that return events. `event_rows` is that of schema version 2, and stays as it is:
-- a statement fails if a function's row type gains a column while it runs.
CREATE OR REPLACE VIEW pombo.stored_events AS
SELECT seq, occurred_at, account_number, id, account_id, type, seat_id, source, idempotency_key, ordering_key, deliver_at,
       payload, head, customer
FROM pombo.events;

-- A Bloom filter of the keys and customers in a workspace's day, so that a search by one visits few days. It counts
-- only while `last_seq` is still that of `event_days`.
CREATE TABLE IF NOT EXISTS pombo.event_key_days (
    last_seq bigint NOT NULL,
    account_number integer,
    day date,
    bloom bytea NOT NULL,
    PRIMARY KEY (account_number, day),
    FOREIGN KEY (day, account_number) REFERENCES pombo.event_days ON DELETE CASCADE
) WITH (toast_tuple_target = 8160);
-- Uncompressed, so that one word can be read alone.
ALTER TABLE pombo.event_key_days ALTER bloom SET STORAGE EXTERNAL;

-- Whose a subscription was, for as long as its attempts are kept.
CREATE TABLE IF NOT EXISTS pombo.deleted_subscriptions (
    deleted_at timestamptz NOT NULL DEFAULT now(),
    subscription text COLLATE "C" PRIMARY KEY,
    workspace text COLLATE "C" NOT NULL,
    customer text COLLATE "C"
);
CREATE INDEX IF NOT EXISTS deleted_subscriptions_by_age ON pombo.deleted_subscriptions (deleted_at);

-- Events that a customer's filter has yet to judge, because it would have kept the store waiting.
CREATE TABLE IF NOT EXISTS pombo.unjudged (
    number bigint GENERATED ALWAYS AS IDENTITY,
    subscription text COLLATE "C" REFERENCES pombo.queues ON DELETE CASCADE,
    ids text[] COLLATE "C" NOT NULL, -- in the order in which they were stored
    PRIMARY KEY (subscription, number)
);
