"""Sources of the kind `kafka`: topics whose records become events."""
