-- So that the relays take some rows of every workspace, however many one of them has waiting. These wait for no reader.
CREATE INDEX IF NOT EXISTS outbox_by_workspace ON pombo.outbox (workspace, number);
CREATE INDEX IF NOT EXISTS dead_outbox_by_workspace ON pombo.dead_outbox (workspace, number);
