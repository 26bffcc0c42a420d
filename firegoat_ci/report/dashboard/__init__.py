"""The dashboard: pages of the history, for `view`, its export and the server."""
