"""Events, ids, times and the rules for input. Nothing here does I/O or reads a setting."""
