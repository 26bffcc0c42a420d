"""The pull request's own builds, served under their real npm and PyPI names."""
