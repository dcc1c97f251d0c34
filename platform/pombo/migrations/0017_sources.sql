CREATE TABLE IF NOT EXISTS pombo.sources (
    id text COLLATE "C" PRIMARY KEY, -- new for each creation, so that a name used again inherits nothing
    workspace text COLLATE "C" NOT NULL REFERENCES pombo.workspaces,
    name text COLLATE "C" NOT NULL,
    kind text NOT NULL,
    type_prefix text,
    customer text COLLATE "C",
    verifier text, -- JSON, for the kind `hmac`
    token text COLLATE "C" UNIQUE, -- the end of its URL; null, as the secret is, for the kind `kafka`
    secret bytea,
    previous_secret bytea,
    previous_secret_until timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (workspace, name)
);

-- Apart from `sources`, so that counting and a change of settings do not wait for each other.
CREATE TABLE IF NOT EXISTS pombo.source_counts (
    source text COLLATE "C" PRIMARY KEY REFERENCES pombo.sources ON DELETE CASCADE,
    accepted bigint NOT NULL DEFAULT 0,
    duplicate bigint NOT NULL DEFAULT 0,
    refused bigint NOT NULL DEFAULT 0,
    accepted_at timestamptz, -- of the last that was not refused
    refused_at timestamptz, -- this and the next four are of the last refusal
    refusal_cause text,
    refusal_message text,
    refusal_partition integer,
    refusal_offset bigint,
    -- The highest offset and time of the gateway's records that are counted. One that is read again passes neither.
    counted_offset bigint NOT NULL DEFAULT -1,
    counted_ms bigint NOT NULL DEFAULT -1
) WITH (fillfactor = 50);

-- An outbox: the URLs of which the gateways have yet to be told.
CREATE TABLE IF NOT EXISTS pombo.source_changes (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    token text COLLATE "C" NOT NULL
);

-- The event that each of a sender's ids first became.
CREATE TABLE IF NOT EXISTS pombo.source_receipts (
    received_at timestamptz NOT NULL DEFAULT now(),
    digest bytea PRIMARY KEY, -- of the source's id and the sender's
    event_id text COLLATE "C" NOT NULL
);
CREATE INDEX IF NOT EXISTS source_receipts_by_age ON pombo.source_receipts (received_at);

-- The sizes of the sources' larger events, noted before they are stored. No other event has over 32 KiB of data.
-- A reader learns here how many it may take: `events` tells a compressed value's size only by unpacking it.
CREATE TABLE IF NOT EXISTS pombo.large_events (
    bytes integer NOT NULL,
    workspace text COLLATE "C",
    id text COLLATE "C",
    PRIMARY KEY (workspace, id)
);
