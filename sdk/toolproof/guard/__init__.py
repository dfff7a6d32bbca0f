"""The toolbox: it prevents what the findings report, by the same rules."""
