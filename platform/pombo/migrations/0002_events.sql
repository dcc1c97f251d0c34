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
    payload json NOT NULL
) PARTITION BY RANGE (id);

-- No two indexes lead with one column, so stale statistics cannot make the planner walk a whole workspace.
CREATE UNIQUE INDEX events_by_account ON pombo.events (account_id, id);
CREATE INDEX events_by_seq ON pombo.events (account_number, seq);
CREATE INDEX events_by_type ON pombo.events (type, account_id, id);
CREATE INDEX events_by_seat ON pombo.events (seat_id, account_id, type, id) WHERE seat_id IS NOT NULL;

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
    key text COLLATE "C",
    event_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (account_number, key)
);
CREATE INDEX idempotency_keys_by_age ON pombo.idempotency_keys (claimed_at);

-- Byte for byte what `pombo.events.envelope` builds in Python.
CREATE FUNCTION pombo.envelope(e pombo.events, organization text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT concat(
        '{"event_id":"evt_', e.id, '","type":"', e.type, '","source":', to_json(e.source),
        ',"time":"', to_char(e.occurred_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS'),
        'Z","tenant":{"organization":', to_json(organization), ',"account":"', e.account_id,
        '","application":', to_json(e.source),
        '},"idempotency_key":', coalesce(to_json(e.idempotency_key), 'null'),
        ',"seat":' || to_json(e.seat_id)::text,
        ',"ordering_key":' || to_json(e.ordering_key)::text,
        ',"deliver_at":' || to_json(e.deliver_at)::text,
        ',"data":', e.payload, '}')
$$;

-- Claims each key for its id. Returns the keys that were taken already, with the first id, and whether that
-- event is stored: if not, its writer may have died after the claim, and the caller must send it again.
CREATE FUNCTION pombo.claim_keys(workspace_ text, keys text[], ids text[], kept_for interval)
RETURNS TABLE (taken_key text, first_id text, stored boolean) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    account integer := (SELECT number FROM pombo.workspaces WHERE id = workspace_);
    claimed integer;
BEGIN
    -- Sorted, so that calls with the same keys cannot deadlock.
    INSERT INTO pombo.idempotency_keys AS held (account_number, key, event_id)
    SELECT account, key, id FROM unnest(keys, ids) AS claim (key, id) ORDER BY key COLLATE "C"
    ON CONFLICT (account_number, key) DO UPDATE SET event_id = excluded.event_id, claimed_at = now()
    WHERE held.claimed_at < now() - kept_for;
    GET DIAGNOSTICS claimed = ROW_COUNT;
    IF claimed = cardinality(keys) THEN
        RETURN;
    END IF;

    RETURN QUERY
    SELECT claim.key, held.event_id::text COLLATE "default",
           held.event_id < (SELECT horizon FROM pombo.policy)
           OR EXISTS (SELECT FROM pombo.events e WHERE e.account_id = workspace_ AND e.id = held.event_id OFFSET 0)
    FROM unnest(keys, ids) AS claim (key, id),
         LATERAL (SELECT event_id FROM pombo.idempotency_keys k
                  WHERE k.account_number = account AND k.key = claim.key OFFSET 0) held
    WHERE held.event_id <> claim.id;
END $$;
