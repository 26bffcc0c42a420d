"""Sealed replays of outside systems: recording, matching and replay."""
