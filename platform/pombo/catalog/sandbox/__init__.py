"""Child processes for work on schemas: the library holds the interpreter's lock, and cannot be interrupted."""
