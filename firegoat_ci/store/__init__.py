"""Results on disk, history and insights."""
