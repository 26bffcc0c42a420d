"""The Action: events, previews, the comment and statuses."""
