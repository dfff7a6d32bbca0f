"""A scripted support agent, its shop, and a simulated day of its work."""
