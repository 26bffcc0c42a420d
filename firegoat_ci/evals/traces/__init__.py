"""Readers of the traces that other tools write."""
