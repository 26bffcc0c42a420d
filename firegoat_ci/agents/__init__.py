"""The harnesses that attempt a task, and the simulated user."""
