CREATE OR REPLACE FUNCTION pombo.envelope(e pombo.events) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT e.head || e.payload::text || '}'
$$;

CREATE OR REPLACE FUNCTION pombo.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'pombo.events is append-only: % is refused', TG_OP;
END $$;
