"""Record an agent's tool calls."""
