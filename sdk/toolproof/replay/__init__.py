"""Running recorded calls again, and playing their results back in place of the tools."""
