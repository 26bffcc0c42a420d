"""Isolated machines for agents: one protocol, on Docker and on bubblewrap."""
