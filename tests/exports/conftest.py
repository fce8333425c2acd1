import pytest

from tests.exports import cases, databases


@pytest.fixture(scope="session")
def tennis(examples):
    return cases.fit_tree_model(*cases.read_features_and_target(examples / "play_tennis.csv"), target="Play")


@pytest.fixture(scope="session")
def postgresql():
    if not databases.find_postgresql_directory():
        pytest.skip("PostgreSQL is not installed")
    with databases.start_postgresql() as database:
        yield database


@pytest.fixture(scope="session")
def sqlite():
    return databases.SQLite()


@pytest.fixture(scope="session")
def duckdb():
    return databases.DuckDB()


@pytest.fixture(scope="session")
def iris(examples):
    return cases.read_features_and_target(examples / "iris.csv")
