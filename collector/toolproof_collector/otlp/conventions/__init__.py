"""The ways of writing a tool call on a span, one a file."""

from toolproof_collector.otlp.conventions import (
    genai,
    langfuse,
    mcp,
    openinference,
    openllmetry,
    vercel,
)

# The first that fits reads the span. Others also set GenAI's marker, so it comes last.
CONVENTIONS = (
    mcp.CONVENTION,
    openllmetry.CONVENTION,
    openinference.CONVENTION,
    vercel.CONVENTION,
    langfuse.CONVENTION,
    genai.CONVENTION,
)
