"""The agent loop and its guards. They live in the core, where no prompt can reach them."""
