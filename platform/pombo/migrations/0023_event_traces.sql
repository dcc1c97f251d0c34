DO $$
DECLARE
    detached regclass;
BEGIN
    ALTER TABLE pombo.events ADD COLUMN IF NOT EXISTS traceparent text COLLATE "C";
    -- A day that retention has detached may be attached again, and must then have the same columns.
    FOR detached IN
        SELECT oid FROM pg_class
        WHERE relnamespace = 'pombo'::regnamespace AND relkind = 'r' AND relname ~ '^events_[0-9]{8}$' AND NOT relispartition
    LOOP
        EXECUTE format('ALTER TABLE %s ADD COLUMN IF NOT EXISTS traceparent text COLLATE "C"', detached);
    END LOOP;
END $$;

CREATE OR REPLACE VIEW pombo.stored_events AS
SELECT seq, occurred_at, account_number, id, account_id, type, seat_id, source, idempotency_key, ordering_key, deliver_at,
       payload, head, customer, traceparent
FROM pombo.events;
