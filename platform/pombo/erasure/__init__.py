"""Removing what was stored: a person's events, or a whole workspace."""
