-- The fields of a subscription that came after the first release, in the shape of `subscriptions.spec`. That release
-- refuses a `spec` with a field that it does not know, and is handed no delivery of a subscription that has a row here.
CREATE TABLE IF NOT EXISTS pombo.subscription_extensions (
    subscription text COLLATE "C" PRIMARY KEY REFERENCES pombo.subscriptions ON DELETE CASCADE,
    fields json NOT NULL
);

-- What the operator allows a workspace. One without a row has no limit.
CREATE TABLE IF NOT EXISTS pombo.workspace_limits (
    workspace text COLLATE "C" PRIMARY KEY REFERENCES pombo.workspaces ON DELETE CASCADE,
    events_per_second integer CHECK (events_per_second > 0)
);
