-- The receipts that stand for one event alone. Those of version 1 are not here: some of its keys stand for several.
CREATE TABLE IF NOT EXISTS pombo.exact_provider_keys (
    digest bytea,
    workspace text COLLATE "C",
    PRIMARY KEY (digest, workspace),
    FOREIGN KEY (digest, workspace) REFERENCES pombo.provider_receipts ON DELETE CASCADE
);
