"""The tables that analysts see."""

from toolproof_storage.store import Store


def create_views(store: Store) -> None:
    store.command("CREATE OR REPLACE VIEW calls AS SELECT * FROM stored_calls FINAL")
