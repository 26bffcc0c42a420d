"""Fixtures that start real sandboxes."""
