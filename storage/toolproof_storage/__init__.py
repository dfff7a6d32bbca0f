"""The log and ClickHouse: connecting, writing and every read query."""
