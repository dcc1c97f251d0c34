-- The ids that can never be used again, as hashes. An erasure without a subject removes what the workspace holds.
CREATE TABLE IF NOT EXISTS pombo.deleted_workspaces (
    digest bytea PRIMARY KEY,
    erasure text COLLATE "C" NOT NULL
);

-- Of a workspace that has had a retention of its own.
CREATE TABLE IF NOT EXISTS pombo.workspace_retention (
    workspace text COLLATE "C" PRIMARY KEY REFERENCES pombo.workspaces ON DELETE CASCADE,
    days double precision CHECK (days > 0),
    horizon text COLLATE "C" NOT NULL DEFAULT '' -- its events with a lower id have expired, also if `days` has risen since
) WITH (fillfactor = 50);
