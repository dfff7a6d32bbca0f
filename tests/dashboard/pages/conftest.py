import pytest

from tests.support.browser import serving


@pytest.fixture(scope="module")
def module_store(new_store):
    store = new_store()
    yield store
    store.command(f"DROP DATABASE {store.database} SYNC")
    store.close()


@pytest.fixture(scope="module")
def site(module_store):
    with serving(module_store) as url:
        yield url
