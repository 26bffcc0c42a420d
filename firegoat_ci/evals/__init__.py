"""Grading outside a run: stored runs, traces from production, and people's verdicts."""
