-- Notes which event each sender's id first became, counts the requests, and returns the ids of those that are resends.
-- A request that is read again after a crash finds its own id, and so is no resend; nor is it counted twice. One that
-- the gateway wrote twice, as when a leader changes, has a new offset; it is known only by the receipt that it has left.
CREATE OR REPLACE FUNCTION pombo.take_requests(
    workspace_ text, sources text[], digests bytea[], ids text[], large_bytes integer[], offsets bigint[], times_ms bigint[]
) RETURNS text[] LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    firsts text[];
    resends text[];
BEGIN
    WITH receipts AS (
        INSERT INTO pombo.source_receipts (digest, event_id)
        SELECT digest, id FROM unnest(digests, ids) WITH ORDINALITY AS request (digest, id, n)
        WHERE digest IS NOT NULL ORDER BY digest, n ON CONFLICT DO NOTHING RETURNING event_id
    )
    SELECT coalesce(array_agg(event_id), '{}') INTO firsts FROM receipts;

    WITH judged AS MATERIALIZED (
        SELECT request.*, is_new,
               (NOT is_new AND id <> (SELECT event_id FROM pombo.source_receipts r WHERE r.digest = request.digest)
               ) IS TRUE AS is_resend
        FROM unnest(sources, digests, ids, large_bytes, offsets, times_ms) AS request (source, digest, id, bytes, at, time_ms),
             LATERAL (SELECT digest IS NULL OR id IN (SELECT unnest(firsts))) AS novelty (is_new)
    ), noted AS (
        INSERT INTO pombo.large_events (workspace, id, bytes)
        SELECT workspace_, id, bytes FROM judged WHERE bytes IS NOT NULL AND NOT is_resend AND NOT pombo.is_deleted(workspace_)
        ON CONFLICT DO NOTHING
    ), counted AS (
        UPDATE pombo.source_counts c SET (accepted, duplicate, accepted_at, counted_offset, counted_ms) = (
            SELECT c.accepted + count(DISTINCT id COLLATE "C") FILTER (WHERE is_new),
                   c.duplicate + count(DISTINCT id COLLATE "C") FILTER (WHERE is_resend),
                   greatest(to_timestamp(max(time_ms) / 1000.0), c.accepted_at),
                   coalesce(max(at), c.counted_offset), greatest(max(time_ms), c.counted_ms)
            FROM judged WHERE judged.source = c.source AND (at > c.counted_offset OR time_ms > c.counted_ms))
        WHERE c.source = ANY (sources)
    )
    SELECT coalesce(array_agg(id), '{}') INTO resends FROM judged WHERE is_resend;
    RETURN resends;
END $$;
