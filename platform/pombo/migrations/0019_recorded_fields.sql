-- The outbox of events with fields that `outbox` has no column for, and of those that a workspace records behind them.
-- A processor that would drop those fields does not know this table.
CREATE TABLE IF NOT EXISTS pombo.outbox_v2 (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(), -- moved to the commit
    workspace text NOT NULL,
    id text NOT NULL,
    type text NOT NULL,
    source text NOT NULL,
    seat text,
    idempotency_key text,
    data json NOT NULL,
    ordering_key text,
    deliver_at text, -- as in the envelope
    customer text
);
CREATE INDEX IF NOT EXISTS outbox_v2_by_workspace ON pombo.outbox_v2 (workspace, number);

DROP TRIGGER IF EXISTS stamp_commit ON pombo.outbox_v2;
CREATE CONSTRAINT TRIGGER stamp_commit AFTER INSERT ON pombo.outbox_v2 DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION pombo.stamp_commit();

-- The rows whose turn has come: their workspace has none left in `outbox`, which takes no more of its events meanwhile.
-- The workspaces that have are found once for a statement, by stepping from one to the next in the index.
CREATE OR REPLACE VIEW pombo.outbox_v2_ready AS
SELECT number, recorded_at, workspace, id, type, source, seat, idempotency_key, data, ordering_key, deliver_at, customer
FROM pombo.outbox_v2
WHERE workspace <> ALL (ARRAY(
    WITH RECURSIVE behind (name) AS (
        SELECT min(workspace) FROM pombo.outbox
        UNION ALL
        SELECT (SELECT min(workspace) FROM pombo.outbox WHERE workspace > name) FROM behind WHERE name IS NOT NULL)
    SELECT name FROM behind WHERE name IS NOT NULL));
