"""Using Postgres, whatever the table."""
