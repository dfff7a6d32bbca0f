"""One command a file. Each imports the server's libraries only when it runs."""
