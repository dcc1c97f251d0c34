-- The workspace's part of its envelopes.
CREATE OR REPLACE FUNCTION pombo.tenant_text(workspace_ text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT '","tenant":{"organization":' || to_json(organization)::text || ',"account":"' || id || '","application":'
            FROM pombo.workspaces WHERE id = workspace_);
END $$;

-- The same bytes as `envelope` in events.py. Only rows of schema version 1 have their start in `head`.
-- It has no subquery, so that Postgres inlines it. A type has no character that JSON escapes.
CREATE OR REPLACE FUNCTION pombo.envelope_with(e pombo.stored_events, tenant_text text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN e.head <> '' THEN e.head || e.payload::text || '}' ELSE concat(
        '{"event_id":"evt_', e.id, '","type":"', e.type, '","source":', to_json(e.source),
        to_char(e.occurred_at AT TIME ZONE INTERVAL '0', ',"\"time\":\""YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'),
        tenant_text, to_json(e.source),
        coalesce('},"idempotency_key":' || to_json(e.idempotency_key)::text, '},"idempotency_key":null')
        || coalesce(',"seat":' || to_json(e.seat_id)::text, '')
        || coalesce(',"ordering_key":' || to_json(e.ordering_key)::text, '')
        || coalesce(',"deliver_at":' || to_json(e.deliver_at)::text, '')
        || coalesce(',"customer":' || to_json(e.customer)::text, '') || ',"data":',
        e.payload, '}') END
$$;

CREATE OR REPLACE FUNCTION pombo.envelope(e pombo.stored_events) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT pombo.envelope_with(e, pombo.tenant_text(e.account_id))
$$;

CREATE OR REPLACE FUNCTION pombo.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'pombo.events is append-only: % is refused', TG_OP;
END $$;
