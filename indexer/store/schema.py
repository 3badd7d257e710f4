"""Applies `migrations/`, which is append-only and the one place where the schema lives."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

from sqlite_utils import Database, Migrations

from indexer.store import format_3


def scripts() -> list[Path]:
    package = Path(__file__).parents[1]
    installed = package / "migrations"  # In a checkout they lie beside the package.
    return sorted((installed if installed.is_dir() else package.parent / "migrations").glob("*.sql"))


def _statements(script: Path) -> Iterator[str]:
    """Each ends with a line. sqlite-utils would look for the end after every character, which is slow."""
    statement = ""
    for line in script.read_text(encoding="utf-8").splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement


def migrate(connection: sqlite3.Connection) -> None:
    """Each script is one transaction, and its number becomes the format version."""
    for function in format_3.FUNCTIONS:
        connection.create_function(function.__name__, 1, function)
    migrations = Migrations("indexer")
    for version, script in enumerate(scripts(), start=1):

        def step(db: Database, script: Path = script, version: int = version) -> None:
            for statement in _statements(script):
                db.conn.execute(statement)
            db.execute(f"PRAGMA user_version = {version}")

        migrations(name=script.stem)(step)
    # A script may copy the largest table. Its journal must not be in memory, nor the old pages be wiped,
    # and dropping the old table must not delete the rows that refer to it.
    settings = {"temp_store": "FILE", "secure_delete": "OFF", "foreign_keys": "OFF"}
    before = {name: connection.execute(f"PRAGMA {name}").fetchone()[0] for name in settings}
    connection.executescript("".join(f"PRAGMA {name} = {value};" for name, value in settings.items()))
    migrations.apply(Database(connection, execute_plugins=False))
    connection.executescript("".join(f"PRAGMA {name} = {value};" for name, value in before.items()))
