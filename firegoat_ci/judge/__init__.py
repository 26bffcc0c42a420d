"""The kinds of check, their evidence, and the score."""
