-- The first erasure that has named this id, seat or customer since the moment of `accepted_id`.
CREATE OR REPLACE FUNCTION pombo.erasure_of(workspace_ text, field text, value text, accepted_id text) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    RETURN (SELECT erasure FROM pombo.tombstones
            WHERE workspace = workspace_ AND digest = pombo.tombstone_digest(workspace_, field, value) AND before_id > accepted_id
            ORDER BY erasure LIMIT 1);
END $$;

-- It takes the workspace's lock and makes its routing stale, so the store heeds these from its next statement on.
CREATE OR REPLACE FUNCTION pombo.add_tombstones(workspace_ text, erasure_ text, field text, values_ text[], before_id_ text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pombo.heads SET routing_version = routing_version + 1 WHERE workspace = workspace_;
    INSERT INTO pombo.erasure_heads AS known (workspace, before_id) VALUES (workspace_, before_id_)
    ON CONFLICT (workspace) DO UPDATE SET before_id = greatest(known.before_id, excluded.before_id);
    INSERT INTO pombo.tombstones (workspace, digest, erasure, before_id)
    SELECT workspace_, pombo.tombstone_digest(workspace_, field, value), erasure_, before_id_ FROM unnest(values_) value
    ON CONFLICT DO NOTHING;
END $$;

-- Puts a hash in place of each key that is still its event's.
CREATE OR REPLACE FUNCTION pombo.erase_keys(workspace_ text, ids text[], keys text[]) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    account integer := (SELECT number FROM pombo.workspaces WHERE id = workspace_);
BEGIN
    WITH gone AS (
        DELETE FROM pombo.idempotency_keys WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM pombo.idempotency_keys k WHERE account_number = account AND k.key = its.key AND event_id = id)
            FROM unnest(ids, keys) AS its (id, key) WHERE key IS NOT NULL))
        RETURNING key, event_id, claimed_at
    )
    INSERT INTO pombo.idempotency_keys (account_number, key, event_id, claimed_at, recorded)
    SELECT account, pombo.erased_key(workspace_, key), event_id, claimed_at, true FROM gone
    ON CONFLICT (account_number, key) DO UPDATE SET event_id = excluded.event_id, claimed_at = excluded.claimed_at;
END $$;

-- Returns the ids of those that a tombstone covers, having erased their keys and counted those that are not stored.
CREATE OR REPLACE FUNCTION pombo.erase_arrivals(workspace_ text, ids_ text[], seats text[], customers text[], keys text[])
RETURNS text[] LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    covering text[];
BEGIN
    SELECT array_agg(id), array_agg(key), array_agg(erasure) INTO ids_, keys, covering FROM (
        SELECT id, key, least(pombo.erasure_of(workspace_, 'id', id, id), pombo.erasure_of(workspace_, 'seat', seat, id),
                              pombo.erasure_of(workspace_, 'customer', customer, id)) AS erasure
        FROM unnest(ids_, seats, customers, keys) AS arrival (id, seat, customer, key) OFFSET 0) judged
    WHERE erasure IS NOT NULL;
    IF ids_ IS NULL THEN
        RETURN '{}';
    END IF;
    PERFORM pombo.erase_keys(workspace_, ids_, keys);
    DELETE FROM pombo.large_events WHERE workspace = workspace_ AND id = ANY (ids_);
    WITH noted AS (
        INSERT INTO pombo.erased_arrivals (workspace, id)
        SELECT workspace_, id FROM (SELECT unnest(ids_) EXCEPT SELECT id FROM pombo.events_with_ids(workspace_, ids_)) AS unstored (id)
        ON CONFLICT DO NOTHING RETURNING id
    )
    UPDATE pombo.erasures e SET events = events + added FROM (
        SELECT erasure, count(DISTINCT id) AS added FROM unnest(ids_, covering) AS covered (id, erasure)
        WHERE id IN (SELECT id FROM noted) GROUP BY erasure) counts
    WHERE e.id = erasure;
    RETURN ids_;
END $$;
