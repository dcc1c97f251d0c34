"""Removing what was stored: a person's events, a whole workspace, or what has outlived a workspace's own retention."""
