-- A request to erase events. Its subject is `ids`, `seat` or `customer`, and is cleared when it is done.
CREATE TABLE IF NOT EXISTS pombo.erasures (
    id text COLLATE "C" PRIMARY KEY,
    workspace text COLLATE "C" NOT NULL,
    before_id text COLLATE "C" NOT NULL, -- the events that were accepted before the request have lower ids
    ids text[] COLLATE "C",
    seat text COLLATE "C",
    customer text COLLATE "C",
    events bigint NOT NULL DEFAULT 0,
    after_seq bigint NOT NULL DEFAULT 0, -- how far it has come: in a customer's sequence numbers, or in `ids`
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    swept_at timestamptz, -- since then, no stored event is left to erase
    -- What was on its way at the request passes the gateway's topics, then the outboxes, and then this offset.
    gateway_passed_at timestamptz,
    intake_offset bigint,
    done_at timestamptz,
    kafka_clear_at timestamptz, -- null if a copy has no expiry, for the reasons in `warnings`
    warnings text[] NOT NULL DEFAULT '{}'
);
CREATE INDEX IF NOT EXISTS erasures_running ON pombo.erasures (workspace, id) WHERE done_at IS NULL;

-- One row for a workspace that has had an erasure. It changes only under the workspace's lock in `heads`.
CREATE TABLE IF NOT EXISTS pombo.erasure_heads (
    workspace text COLLATE "C" PRIMARY KEY,
    before_id text COLLATE "C" NOT NULL DEFAULT '', -- no tombstone covers an event from this id on
    revision bigint NOT NULL DEFAULT 0 -- rises whenever stored events change, so that copies in memory are dropped
) WITH (fillfactor = 50);

-- What an erasure has named, as a hash, so that an event which reaches the store later is erased on arrival.
CREATE TABLE IF NOT EXISTS pombo.tombstones (
    workspace text COLLATE "C",
    digest bytea,
    erasure text COLLATE "C",
    before_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (workspace, digest, erasure)
);

-- The events that were erased before they were stored, so that each is counted once.
CREATE TABLE IF NOT EXISTS pombo.erased_arrivals (
    workspace text COLLATE "C",
    id text COLLATE "C",
    PRIMARY KEY (workspace, id)
);

-- Until when one processor may rewrite the topic `aside`. That can take longer than a transaction may stay open.
CREATE TABLE IF NOT EXISTS pombo.aside_lease (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    until timestamptz NOT NULL DEFAULT '-infinity'
);
INSERT INTO pombo.aside_lease DEFAULT VALUES ON CONFLICT DO NOTHING;
