"""Rollouts, traces and runs: pure data."""
