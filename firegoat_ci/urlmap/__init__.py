"""Production hostnames to previews: the map, its rewriting and its preflight."""
