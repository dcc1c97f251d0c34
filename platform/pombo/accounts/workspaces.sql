CREATE OR REPLACE FUNCTION pombo.workspace_digest(id text) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT sha256(convert_to(id, 'UTF8'))
$$;

-- True from the request on, while its rows are still being removed.
CREATE OR REPLACE FUNCTION pombo.is_deleted(id text) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM pombo.deleted_workspaces WHERE digest = pombo.workspace_digest(id))
$$;
