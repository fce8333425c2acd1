"""Load a table into each database that the SQL export supports, and run queries on it."""

import csv
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from datetime import date, time, timedelta
from pathlib import Path

import duckdb
import psycopg
import pyarrow as pa
import pytest

POSTGRESQL_TYPES = {
    "bool": "boolean",
    "int64": "bigint",
    "float": "real",
    "double": "float8",
    "date32[day]": "date",
    "time64[us]": "time",
    "duration[us]": "interval",
    "timestamp[us]": "timestamp",
    "timestamp[us, tz=UTC]": "timestamptz",
}


def quote_identifier(name):
    return '"{}"'.format(name.replace('"', '""'))


def iterate_rows(table):
    return zip(*(column.to_pylist() for column in table.columns), strict=True)


def _to_sqlite_value(value):
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if isinstance(value, timedelta) else value


class Database:
    def run_query(self, sql):
        """Return the column names and rows of the result."""
        cursor = self.connection.execute(sql)
        return [column[0] for column in cursor.description], cursor.fetchall()


class SQLite(Database):
    dialect = "sqlite"

    def __init__(self):
        self.connection = sqlite3.connect(":memory:")

    def load_table(self, table, name="t", column_type=""):
        columns = ", ".join(f"{quote_identifier(column)} {column_type}" for column in table.column_names)
        self.connection.execute(f"DROP TABLE IF EXISTS {quote_identifier(name)}")
        self.connection.execute(f"CREATE TABLE {quote_identifier(name)} ({columns})")
        rows = ([_to_sqlite_value(value) for value in row] for row in iterate_rows(table))
        self.connection.executemany(
            f"INSERT INTO {quote_identifier(name)} VALUES ({','.join('?' * table.shape[1])})", rows
        )

    def import_csv(self, path):
        """Create the table t with the shell's .import command, which makes every column TEXT."""
        if not shutil.which("sqlite3"):
            pytest.skip("the sqlite3 shell is not installed")
        with tempfile.TemporaryDirectory() as directory:
            shutil.copy(path, f"{directory}/input.csv")
            command = ["sqlite3", "-bail", "imported.db", ".import --csv input.csv t"]
            subprocess.run(command, cwd=directory, check=True, capture_output=True, timeout=120)
            with closing(sqlite3.connect(f"{directory}/imported.db")) as imported:
                self.connection.commit()
                imported.backup(self.connection)


class DuckDB(Database):
    dialect = "duckdb"

    def __init__(self):
        self.connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 2})
        self.connection.execute("SET TimeZone = 'Asia/Shanghai'")

    def load_table(self, table, name="t"):
        self.connection.register("arrow_table", table)
        self.connection.execute(f"CREATE OR REPLACE TABLE {quote_identifier(name)} AS FROM arrow_table")

    def import_csv(self, path):
        """Create the table t with the column types that DuckDB infers."""
        self.connection.execute("CREATE OR REPLACE TABLE t AS FROM read_csv(?, header = true)", [str(path)])


class PostgreSQL(Database):
    dialect = "postgresql"

    def __init__(self, directory):
        self.connection = psycopg.connect(host=directory, port=5432, user="tester", dbname="postgres", autocommit=True)
        self.connection.execute("SET TimeZone = 'Asia/Shanghai'")

    def load_table(self, table: pa.Table, name="t"):
        columns = (
            f"{quote_identifier(field.name)} {POSTGRESQL_TYPES.get(str(field.type), 'text')}" for field in table.schema
        )
        self.connection.execute(f"DROP TABLE IF EXISTS {quote_identifier(name)}")
        self.connection.execute(f"CREATE TABLE {quote_identifier(name)} ({', '.join(columns)})")
        with self.connection.cursor().copy(f"COPY {quote_identifier(name)} FROM STDIN") as copy:
            for row in iterate_rows(table):
                copy.write_row(row)

    def import_csv(self, path, column_types=None):
        """Create the table t with COPY. PostgreSQL infers no types, so a column is text unless in `column_types`.

        The first column numbers the rows, because COPY does not store them in order.
        """
        with path.open(encoding="utf-8-sig", newline="") as file:
            names = next(csv.reader(file))
        columns = ", ".join(f"{quote_identifier(name)} {(column_types or {}).get(name, 'text')}" for name in names)
        self.connection.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t (row_index serial, {columns})")
        statement = f"COPY t ({', '.join(map(quote_identifier, names))}) FROM STDIN (FORMAT csv, HEADER)"
        with self.connection.cursor().copy(statement) as copy:
            copy.write(path.read_bytes())


def find_postgresql_directory():
    """Return the directory of initdb and pg_ctl, which Debian omits from PATH, or None."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).parent


@contextmanager
def start_postgresql():
    """Yield a temporary server that listens only on a Unix socket in its own directory."""
    bin_directory = find_postgresql_directory()
    with tempfile.TemporaryDirectory() as directory:
        user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if user:
            shutil.chown(directory, user)

        def run_program(program, *arguments):
            command = [bin_directory / program, "--pgdata", f"{directory}/data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, capture_output=True, timeout=120)

        run_program("initdb", "--username=tester", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        options = f"-c listen_addresses='' -c unix_socket_directories='{directory}' -c port=5432 -c fsync=off"
        run_program("pg_ctl", "start", "--wait", "--log", f"{directory}/log", "--options", options)
        try:
            yield PostgreSQL(directory)
        finally:
            run_program("pg_ctl", "stop", "--mode=immediate")
