ALTER TABLE pombo.events ADD COLUMN IF NOT EXISTS customer text COLLATE "C";
