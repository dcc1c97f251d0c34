"""Workspaces, and who may act in them."""
