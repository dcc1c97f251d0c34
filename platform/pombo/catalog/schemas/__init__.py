"""Working on JSON Schemas, with no I/O. They are untrusted, so `pombo.catalog.sandbox` runs most of this."""
