from standins.sites import open_gateway  # noqa: F401
