"""The relay: publishes the rows of a table in the user's own Postgres, through the API."""
