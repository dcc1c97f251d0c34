-- Partitions hold one UTC day of ids each, and are made on demand.
CREATE TABLE pombo.events (
    seq bigint NOT NULL, -- counts the workspace's events from 1, without gaps, in commit order
    occurred_at timestamptz NOT NULL,
    account_number integer NOT NULL,
    id text COLLATE "C" NOT NULL,
    account_id text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    seat_id text COLLATE "C",
    source text NOT NULL,
    idempotency_key text,
    ordering_key text,
    deliver_at text, -- RFC 3339, exactly as the envelope shows it
    payload json NOT NULL,
    head text NOT NULL -- the envelope up to its data, so that its bytes are fixed once and cheap to read
) PARTITION BY RANGE (id);

-- No two indexes lead with one column, and each filter of `newest_events` finds its order in only one of them, so
-- no statistics can make the planner walk a whole workspace.
CREATE UNIQUE INDEX events_by_account ON pombo.events (account_id, id);
CREATE INDEX events_by_seq ON pombo.events (account_number, seq);
CREATE INDEX events_by_type ON pombo.events (type, account_number, id);
CREATE INDEX events_by_seat ON pombo.events ((seat_id || ' ' || type), account_number, id) WHERE seat_id IS NOT NULL;

CREATE FUNCTION pombo.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'pombo.events is append-only: % is refused', TG_OP;
END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON pombo.events
    FOR EACH STATEMENT EXECUTE FUNCTION pombo.refuse_change();
CREATE TRIGGER append_only_partitions BEFORE UPDATE OR DELETE ON pombo.events
    FOR EACH ROW EXECUTE FUNCTION pombo.refuse_change();

-- Every type that a workspace has published, so that a pattern becomes a few exact index lookups.
CREATE TABLE pombo.event_types (
    workspace text COLLATE "C",
    type text COLLATE "C",
    PRIMARY KEY (workspace, type)
);

-- One row a workspace. Its lock orders the store against changes to the workspace's subscriptions.
CREATE TABLE pombo.heads (
    workspace text COLLATE "C" PRIMARY KEY REFERENCES pombo.workspaces,
    last_seq bigint NOT NULL DEFAULT 0,
    announced_seq bigint NOT NULL DEFAULT 0,
    highest_id text COLLATE "C" NOT NULL DEFAULT '',
    routing_version bigint NOT NULL DEFAULT 0,
    -- The counts of deleted subscriptions.
    completed bigint NOT NULL DEFAULT 0,
    attempts bigint NOT NULL DEFAULT 0,
    retries bigint NOT NULL DEFAULT 0,
    dlq_inflow bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 30);

-- The settings that SQL functions need; upkeep keeps them current.
CREATE TABLE pombo.policy (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    idempotency_window interval NOT NULL DEFAULT '168 hours',
    horizon text COLLATE "C" NOT NULL DEFAULT '' -- events with a lower id have expired
);
INSERT INTO pombo.policy DEFAULT VALUES;

CREATE TABLE pombo.idempotency_keys (
    claimed_at timestamptz NOT NULL DEFAULT now(),
    account_number integer,
    recorded boolean NOT NULL, -- claimed in the transaction that put the event in the outbox
    key text COLLATE "C",
    event_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (account_number, key)
);
CREATE INDEX idempotency_keys_by_age ON pombo.idempotency_keys (claimed_at);

CREATE FUNCTION pombo.envelope(e pombo.events) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT e.head || e.payload::text || '}'
$$;

-- A page of history. A filter reads the newest of each matching type from an index, so its cost depends on the
-- number of those types, and not on how many events there are or how rare the matches.
CREATE FUNCTION pombo.newest_events(
    workspace_ text, pattern text, seat text, from_id text, before_id text, most integer
) RETURNS TABLE (ulid text, envelope bytea) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    account integer := (SELECT number FROM pombo.workspaces WHERE id = workspace_);
    lowest text := greatest(from_id, (SELECT horizon FROM pombo.policy));
    first_type text := rtrim(pattern, '*');
    last_type text := replace(pattern, '*', '~');
    page text[];
BEGIN
    IF seat IS NOT NULL THEN
        page := ARRAY(
            SELECT id FROM pombo.event_types t, LATERAL (
                SELECT id FROM pombo.events e
                WHERE seat_id || ' ' || e.type = seat || ' ' || t.type AND seat_id IS NOT NULL
                  AND account_number = account AND id >= lowest AND id < before_id
                ORDER BY id DESC LIMIT most) newest
            WHERE t.workspace = workspace_ AND t.type BETWEEN first_type AND last_type ORDER BY id DESC LIMIT most);
    ELSIF pattern <> '*' THEN
        page := ARRAY(
            SELECT id FROM pombo.event_types t, LATERAL (
                SELECT id FROM pombo.events e
                WHERE e.type = t.type AND account_number = account AND id >= lowest AND id < before_id
                ORDER BY id DESC LIMIT most) newest
            WHERE t.workspace = workspace_ AND t.type BETWEEN first_type AND last_type ORDER BY id DESC LIMIT most);
    ELSE
        page := ARRAY(SELECT id FROM pombo.events WHERE account_id = workspace_ AND id >= lowest AND id < before_id
                      ORDER BY id DESC LIMIT most);
    END IF;
    RETURN QUERY
    SELECT listed, (SELECT convert_to(pombo.envelope(e), 'UTF8') FROM pombo.events e
                    WHERE account_id = workspace_ AND id = listed)
    FROM unnest(page) listed;
END $$;

-- A column that came as one value, a line for each row. An empty line is null.
CREATE FUNCTION pombo.lines(bytea) RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT string_to_array(convert_from($1, 'UTF8') COLLATE "C", E'\n', '')
$$;

-- Claims each key for its id. Returns the keys that were taken already, with the first id, and whether that
-- event is sure to be stored: if not, its writer may have died after the claim, and the caller must send it again.
-- Keys are claimed in sorted order, so that calls with the same keys cannot deadlock.
CREATE FUNCTION pombo.claim_keys(
    workspace_ text, keys text[], ids text[], kept_for interval, recording boolean DEFAULT false
)
RETURNS TABLE (taken_key text, first_id text, stored boolean) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    account integer := (SELECT number FROM pombo.workspaces WHERE id = workspace_);
    claimed integer;
BEGIN
    IF NOT recording THEN
        -- Someone's open transaction may hold a key for long, and waiting for it takes one of the API's connections.
        SET LOCAL lock_timeout = '1s';
        -- Most keys are new, and ON CONFLICT would search the index twice for each.
        BEGIN
            INSERT INTO pombo.idempotency_keys (account_number, key, event_id, recorded)
            SELECT account, key, id, false FROM unnest(keys, ids) AS claim (key, id) ORDER BY key COLLATE "C";
            RETURN;
        EXCEPTION WHEN unique_violation THEN
        END;
    END IF;
    INSERT INTO pombo.idempotency_keys AS held (account_number, key, event_id, recorded)
    SELECT account, key, id, recording FROM unnest(keys, ids) AS claim (key, id) ORDER BY key COLLATE "C"
    ON CONFLICT (account_number, key) DO UPDATE
    SET event_id = excluded.event_id, recorded = recording, claimed_at = now()
    WHERE held.claimed_at < now() - kept_for;
    GET DIAGNOSTICS claimed = ROW_COUNT;
    IF claimed = cardinality(keys) THEN
        RETURN;
    END IF;

    RETURN QUERY
    SELECT claim.key, held.event_id::text COLLATE "default",
           held.recorded OR held.event_id < (SELECT horizon FROM pombo.policy)
           OR EXISTS (SELECT FROM pombo.events e WHERE e.account_id = workspace_ AND e.id = held.event_id OFFSET 0)
    FROM unnest(keys, ids) AS claim (key, id),
         LATERAL (SELECT event_id, recorded FROM pombo.idempotency_keys k
                  WHERE k.account_number = account AND k.key = claim.key OFFSET 0) held
    WHERE held.event_id <> claim.id;
END $$;
