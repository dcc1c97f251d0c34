-- From here on a migration holds no function, and can run twice: it is marked as applied after its own commit.

-- `pombo migrate` writes the one row when it installs the functions.
CREATE TABLE IF NOT EXISTS pombo.schema_version (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    version integer NOT NULL,
    oldest_code_version integer NOT NULL CHECK (oldest_code_version <= version)
);
