"""OpenTelemetry traces, as event lines."""
