"""Pure judgement of tool calls. Nothing here does I/O or reads a clock."""
