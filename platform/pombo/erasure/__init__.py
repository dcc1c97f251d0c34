"""Removing what was stored: a person's events, on request."""
