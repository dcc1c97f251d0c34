"""Signed HTTP requests."""
