"""One module a framework. Each imports its framework, so none is imported from here."""
