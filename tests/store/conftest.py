import pytest


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    """The URL of an empty state in each kind of database."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/state.db"
    return "postgresql+psycopg://" + request.getfixturevalue("postgres").partition("://")[2]
