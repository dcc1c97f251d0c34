-- Which days' partitions of `events` hold what, so that a search visits only those. A row too many is harmless.

CREATE TABLE IF NOT EXISTS pombo.event_days (
    first_seq bigint NOT NULL,
    last_seq bigint NOT NULL, -- a late event makes its day's range overlap those of later days
    -- Indexed in place of `last_seq`, so that most updates touch no index.
    last_block bigint GENERATED ALWAYS AS (last_seq >> 7) STORED,
    account_number integer,
    day date,
    PRIMARY KEY (day, account_number)
) WITH (fillfactor = 30);
CREATE INDEX IF NOT EXISTS event_days_by_seq ON pombo.event_days (account_number, last_block);

-- An empty seat stands for any seat or none, and an empty type for any type.
CREATE TABLE IF NOT EXISTS pombo.event_type_days (
    account_number integer,
    day date,
    seat text COLLATE "C",
    type text COLLATE "C",
    PRIMARY KEY (account_number, seat, type, day)
);

-- Days whose events the tables above may lack. While there is one, searches visit every partition.
CREATE TABLE IF NOT EXISTS pombo.unlisted_days (day date PRIMARY KEY);
-- This one stands for all, until `start_listing` has named them.
INSERT INTO pombo.unlisted_days (day) VALUES ('1970-01-01') ON CONFLICT DO NOTHING;

-- The row type of the functions that return events. With the table's own, their kept plans would fail once it gains a column.
CREATE OR REPLACE VIEW pombo.event_rows AS
SELECT seq, occurred_at, account_number, id, account_id, type, seat_id, source, idempotency_key, ordering_key, deliver_at,
       payload, head
FROM pombo.events;
