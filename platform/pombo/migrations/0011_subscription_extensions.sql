-- The fields of a subscription that came after the first release, in the shape of `subscriptions.spec`. That release
-- refuses a `spec` with a field that it does not know, and is handed no delivery of a subscription that has a row here.
CREATE TABLE IF NOT EXISTS pombo.subscription_extensions (
    subscription text COLLATE "C" PRIMARY KEY REFERENCES pombo.subscriptions ON DELETE CASCADE,
    fields json NOT NULL
);
