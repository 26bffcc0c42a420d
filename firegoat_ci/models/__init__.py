"""The model client, prices and the budget."""
