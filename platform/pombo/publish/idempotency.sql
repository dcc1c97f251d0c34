-- Those of these keys whose events are erased. A claim must ask after its insert: if that found a key free because
-- an erasure had just replaced it, only a later statement is sure to see the hash.
CREATE OR REPLACE FUNCTION pombo.erased_claims(workspace_ text, account integer, keys text[])
RETURNS TABLE (its_key text, its_id text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (SELECT key FROM pombo.idempotency_keys WHERE account_number = account AND key < ' ' ORDER BY key LIMIT 1) IS NOT NULL THEN
        RETURN QUERY
        SELECT wanted, held.event_id::text COLLATE "default" FROM unnest(keys) wanted, LATERAL (
            SELECT event_id, claimed_at FROM pombo.idempotency_keys
            WHERE account_number = account AND key = pombo.erased_key(workspace_, wanted) OFFSET 0) held
        WHERE held.claimed_at >= now() - (SELECT idempotency_window FROM pombo.policy);
    END IF;
END $$;

-- Claims all of these keys, or none if one is taken or held by an open transaction. Most keys are new, and ON CONFLICT
-- would search the index twice for each.
CREATE OR REPLACE FUNCTION pombo.claim_new_keys(workspace_ text, keys text[], ids text[]) RETURNS boolean LANGUAGE plpgsql
SET lock_timeout = '20ms' SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    account integer := (SELECT number FROM pombo.workspaces WHERE id = workspace_);
BEGIN
    INSERT INTO pombo.idempotency_keys (account_number, key, event_id, recorded)
    SELECT account, key, id, false
    FROM (SELECT unnest(keys), unnest(ids)) AS claim (key, id) ORDER BY key COLLATE "C";
    IF EXISTS (SELECT FROM pombo.erased_claims(workspace_, account, keys)) THEN
        RAISE unique_violation;
    END IF;
    RETURN true;
EXCEPTION WHEN unique_violation OR lock_not_available THEN
    RETURN false;
END $$;

-- Claims each key for its id. Returns the keys that were taken already, with the first id, and whether that
-- event is sure to be stored: if not, its writer may have died after the claim, and the caller must send it again.
-- Keys are claimed in sorted order, so that calls with the same keys cannot deadlock.
CREATE OR REPLACE FUNCTION pombo.claim_keys(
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
    END IF;
    INSERT INTO pombo.idempotency_keys AS held (account_number, key, event_id, recorded)
    SELECT account, key, id, recording FROM unnest(keys, ids) AS claim (key, id) ORDER BY key COLLATE "C"
    ON CONFLICT (account_number, key) DO UPDATE
    SET event_id = excluded.event_id, recorded = recording, claimed_at = now()
    WHERE held.claimed_at < now() - kept_for;
    GET DIAGNOSTICS claimed = ROW_COUNT;
    FOR taken_key, first_id, stored IN SELECT its_key, its_id, true FROM pombo.erased_claims(workspace_, account, keys) LOOP
        DELETE FROM pombo.idempotency_keys WHERE account_number = account AND key = taken_key;
        RETURN NEXT;
    END LOOP;
    IF claimed = cardinality(keys) THEN
        RETURN;
    END IF;

    RETURN QUERY
    WITH taken AS MATERIALIZED (
        SELECT claim.key, held.event_id, held.recorded OR held.event_id < (SELECT pombo.horizon_of(workspace_)) AS is_sure
        FROM unnest(keys, ids) AS claim (key, id),
             LATERAL (SELECT event_id, recorded FROM pombo.idempotency_keys k
                      WHERE k.account_number = account AND k.key = claim.key OFFSET 0) held
        WHERE held.event_id <> claim.id
    )
    SELECT key, event_id::text COLLATE "default", is_sure OR event_id IN (
        SELECT id FROM pombo.events_with_ids(workspace_, ARRAY(SELECT event_id FROM taken WHERE NOT is_sure)))
    FROM taken;
END $$;
