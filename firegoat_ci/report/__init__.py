"""Views of a run. Each is a pure function of the records."""
