"""A scripted support agent, its shop, and its simulated past."""
