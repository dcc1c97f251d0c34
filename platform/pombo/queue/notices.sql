-- Notices are events that Pombo publishes about a subscription. Each goes into the outbox in the transaction that
-- makes its change, so there is exactly one, whatever crashes.

CREATE OR REPLACE FUNCTION pombo.wants_notices(workspace_ text) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM pombo.workspace_settings WHERE workspace = workspace_ AND notices)
$$;

CREATE OR REPLACE FUNCTION pombo.is_notice(envelope text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT left(envelope, 256) ~ '^\{"event_id":"[^"]*","type":"pombo\.[^"]*","source":"pombo"'
$$;

CREATE OR REPLACE FUNCTION pombo.publish_notice(q pombo.queues, type_ text, reason text DEFAULT NULL, count bigint DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF pombo.wants_notices(q.workspace) THEN
        -- A lease does not wait for the disk, and a notice that a crash forgets would be published again.
        SET LOCAL synchronous_commit TO DEFAULT;
        INSERT INTO pombo.outbox (workspace, id, type, source, data)
        SELECT q.workspace, pombo.new_ulid(), type_, 'pombo', json_strip_nulls(json_build_object(
            'subscription_id', q.subscription, 'customer', q.customer,
            'last_error', CASE WHEN count IS NULL THEN q.last_error END, 'reason', reason, 'count', count));
        PERFORM pg_notify('pombo_outbox', '');
    END IF;
END $$;

-- When the dead letters that no notice has told of get theirs.
CREATE OR REPLACE FUNCTION pombo.dead_notice_at(q pombo.queues) RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN q.unnoticed_dead > 0 THEN greatest(q.dead_noticed_at + interval '1 minute', now()) END
$$;

-- Counts new dead letters, if any, and tells of all that are counted unless it has within a minute.
CREATE OR REPLACE FUNCTION pombo.notice_dead(q pombo.queues, added bigint) RETURNS pombo.queues LANGUAGE plpgsql AS $$
BEGIN
    IF added > 0 AND pombo.wants_notices(q.workspace) THEN
        q.unnoticed_dead := q.unnoticed_dead + added;
    END IF;
    IF pombo.dead_notice_at(q) <= now() THEN
        PERFORM pombo.publish_notice(q, 'pombo.delivery.dead', count => q.unnoticed_dead);
        q.unnoticed_dead := 0;
        q.dead_noticed_at := clock_timestamp();
    END IF;
    q.next_due_at := least(q.next_due_at, pombo.dead_notice_at(q));
    RETURN q;
END $$;
