"""Event and row types, limits and ClickHouse migrations."""
