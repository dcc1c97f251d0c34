-- False where version 1 wrote the row: some of its keys stand for more than one event.
ALTER TABLE pombo.provider_receipts ADD COLUMN IF NOT EXISTS exact_key boolean NOT NULL DEFAULT false;
