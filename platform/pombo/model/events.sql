-- The same bytes as `envelope` in events.py. Only rows of schema version 1 have their start in `head`.
CREATE OR REPLACE FUNCTION pombo.envelope(e pombo.events) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT coalesce(nullif(e.head, ''), concat(
        '{"event_id":"evt_', e.id, '","type":', to_json(e.type), ',"source":', to_json(e.source),
        ',"time":"', to_char(e.occurred_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'),
        '","tenant":{"organization":', (SELECT to_json(organization) FROM pombo.workspaces WHERE id = e.account_id),
        ',"account":"', e.account_id, '","application":', to_json(e.source),
        '},"idempotency_key":', coalesce(to_json(e.idempotency_key)::text, 'null'),
        ',"seat":' || to_json(e.seat_id), ',"ordering_key":' || to_json(e.ordering_key),
        ',"deliver_at":' || to_json(e.deliver_at), ',"data":')) || e.payload::text || '}'
$$;

CREATE OR REPLACE FUNCTION pombo.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'pombo.events is append-only: % is refused', TG_OP;
END $$;
