"""What `toolproof lint` reads and prints."""
