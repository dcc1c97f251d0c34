CREATE TABLE pombo.subscriptions (
    id text COLLATE "C" PRIMARY KEY,
    workspace text COLLATE "C" NOT NULL REFERENCES pombo.workspaces,
    spec json NOT NULL, -- name, types, filter and delivery; of headers, only the names
    secret bytea, -- this and the next two are encrypted under the master key
    previous_secret bytea,
    headers bytea,
    previous_secret_until timestamptz,
    secret_managed boolean NOT NULL,
    created_at timestamptz NOT NULL
);
CREATE INDEX subscriptions_by_workspace ON pombo.subscriptions (workspace, id);

-- One row a subscription: its counters, and the lock that every writer of its backlog holds to commit.
CREATE TABLE pombo.queues (
    subscription text COLLATE "C" PRIMARY KEY REFERENCES pombo.subscriptions ON DELETE CASCADE,
    workspace text COLLATE "C" NOT NULL,
    webhook boolean NOT NULL,
    ordered boolean NOT NULL,
    max_attempts integer,
    paused boolean NOT NULL DEFAULT false,
    revision integer NOT NULL DEFAULT 0, -- tells a lane that its URL or secrets are stale
    last_position bigint NOT NULL DEFAULT 0,
    -- Lower bounds at which index scans start. Without them, a scan would cross every settled row that
    -- someone's long transaction keeps from vacuum.
    ready_from bigint NOT NULL DEFAULT 0,
    again_from bigint NOT NULL DEFAULT 0, -- the same for ready rows that are not live
    next_due_at timestamptz,
    depth bigint NOT NULL DEFAULT 0 CHECK (depth >= 0),
    scheduled bigint NOT NULL DEFAULT 0 CHECK (scheduled >= 0),
    completed bigint NOT NULL DEFAULT 0,
    attempts bigint NOT NULL DEFAULT 0,
    retries bigint NOT NULL DEFAULT 0,
    dlq_inflow bigint NOT NULL DEFAULT 0,
    dead_letters bigint NOT NULL DEFAULT 0 CHECK (dead_letters >= 0)
) WITH (fillfactor = 30);
CREATE INDEX queues_by_workspace ON pombo.queues (workspace);

CREATE TYPE pombo.delivery_state AS ENUM (
    'scheduled', -- until its deliver_at
    'waiting',   -- behind another event of its ordering key
    'ready',
    'leased',    -- until due_at
    'delayed'    -- after a failure, until due_at
);

-- The 32 ms in which an id was made. It sorts before all of their ids.
CREATE FUNCTION pombo.tick(id text) RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT left(id, 9) $$;

-- A row is a run: up to 100 deliveries in one state whose events share a tick, under which an id's run is found.
-- A run is split only when its members' fates part.
CREATE TABLE pombo.backlog (
    position bigint NOT NULL, -- deliveries queue in order of (position, id)
    queued_at timestamptz NOT NULL,
    due_at timestamptz,
    lease bigint, -- the microsecond at which the last lease began; a nack clears it
    state pombo.delivery_state NOT NULL,
    attempts integer NOT NULL,
    live boolean NOT NULL, -- a new event's first attempt: retries, replays and rewinds may not starve it
    subscription text COLLATE "C",
    first_id text COLLATE "C",
    ordering_key text COLLATE "C",
    ids text[] COLLATE "C" NOT NULL, -- ascending
    envelope text, -- a replay's own copy, which outlives the event
    PRIMARY KEY (subscription, first_id),
    CHECK (first_id = ids[1]),
    CHECK ((due_at IS NULL) = (state IN ('waiting', 'ready'))),
    CHECK (cardinality(ids) = 1 OR (ordering_key IS NULL AND envelope IS NULL))
) WITH (
    toast_tuple_target = 8160,
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000, vacuum_truncate = false
);
CREATE INDEX backlog_ready ON pombo.backlog (subscription, live, position, first_id) WHERE state = 'ready';
CREATE INDEX backlog_due ON pombo.backlog (subscription, due_at, position) WHERE due_at IS NOT NULL;
CREATE INDEX backlog_line ON pombo.backlog (ordering_key, subscription, position)
    WHERE ordering_key IS NOT NULL AND state <> 'scheduled';
CREATE INDEX backlog_age ON pombo.backlog (subscription, queued_at) WHERE state IN ('ready', 'leased', 'delayed');

-- Deleted subscriptions whose backlog upkeep has yet to remove.
CREATE TABLE pombo.discarded (subscription text COLLATE "C" PRIMARY KEY);

-- A row is one outcome, shared by events of one tick.
CREATE TABLE pombo.attempts (
    logged_at timestamptz NOT NULL DEFAULT now(),
    status smallint,
    tick text COLLATE "C" NOT NULL,
    subscription text COLLATE "C" NOT NULL,
    error text,
    response text,
    ids text[] COLLATE "C" NOT NULL,
    times_ms bigint[] NOT NULL, -- this and the next: one for each id, or one for all
    durations_ms integer[] NOT NULL
) PARTITION BY RANGE (logged_at);
CREATE INDEX attempts_by_event ON pombo.attempts (tick);

CREATE TABLE pombo.usage (
    workspace text COLLATE "C",
    day date,
    subscription text COLLATE "C", -- keeps two subscriptions off one row's lock
    delivered bigint NOT NULL,
    PRIMARY KEY (workspace, day, subscription)
) WITH (fillfactor = 30);

CREATE TABLE pombo.dead_letters (
    dead_at timestamptz NOT NULL, -- whole milliseconds, as users see it
    number bigint GENERATED ALWAYS AS IDENTITY,
    attempts integer NOT NULL,
    subscription text COLLATE "C",
    event_id text COLLATE "C",
    last_error text NOT NULL,
    ordering_key text,
    envelope text NOT NULL,
    PRIMARY KEY (event_id, subscription)
);
CREATE INDEX dead_letters_by_age ON pombo.dead_letters (subscription, dead_at, number);

-- Dead letters that the public topic does not have yet.
CREATE TABLE pombo.dead_outbox (
    LIKE pombo.dead_letters,
    workspace text NOT NULL,
    PRIMARY KEY (number)
);

CREATE TABLE pombo.rewinds (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    subscription text COLLATE "C" NOT NULL REFERENCES pombo.subscriptions ON DELETE CASCADE,
    after_id text COLLATE "C" NOT NULL, -- moves on as events are queued
    before_id text COLLATE "C" NOT NULL,
    intake_offset bigint -- the store must pass it first; noted after the call
);
CREATE INDEX rewinds_by_subscription ON pombo.rewinds (subscription);
