"""One module a page. Each has `page(context, view) -> Page`, and shell.py lists it."""
