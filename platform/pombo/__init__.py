"""Pombo: publish an event once, and each interested party gets it at least once."""
