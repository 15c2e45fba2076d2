"""Reading layered settings and secrets. Each package declares its own."""
