"""`firegoat-ci serve`. Here a "run" is one rollout, and an "eval" is what the engine calls a run."""
