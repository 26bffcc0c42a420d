"""One rollout, and the scheduler that runs many."""
