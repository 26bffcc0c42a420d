"""Verdicts and statistics: pure functions, no I/O."""
