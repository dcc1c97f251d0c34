"""Providers' webhooks, and how they become events."""
