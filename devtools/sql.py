"""`./dev sql`: has PostgreSQL describe the store's queries, so that a build can check them without a database."""

import shutil
import tempfile
from pathlib import Path

from devtools import cargo, install
from devtools.paths import ROOT
from devtools.postgres import Postgres, throwaway
from devtools.shell import say

STORE = ROOT / "crates" / "store"
DESCRIPTIONS = STORE / ".sqlx"


def write() -> None:
    """The descriptions are replaced only once the store has compiled."""
    install.for_sandbox()
    with tempfile.TemporaryDirectory(prefix="meshwright-sql-") as directory, throwaway() as postgres:
        output = Path(directory, "descriptions")
        output.mkdir()
        migrate(postgres, "postgres")
        env = {"DATABASE_URL": postgres.url(), "MESHWRIGHT_SQL_OUTPUT": str(output)}
        cargo.cargo("check", "--locked", "--package=meshwright-store", env=env)
        shutil.rmtree(DESCRIPTIONS, ignore_errors=True)
        shutil.move(output, DESCRIPTIONS)
    say(f"Described {len(list(DESCRIPTIONS.iterdir()))} queries in {DESCRIPTIONS.relative_to(ROOT)}")


def migrate(postgres: Postgres, database: str) -> None:
    """Gives an empty database the schema without the service, which may not compile yet."""
    # sqlx would make this table, and a migration reads it.
    postgres.execute("CREATE TABLE _sqlx_migrations (version bigint)", database)
    for migration in sorted((ROOT / "migrations").glob("*.sql")):
        postgres.run_script(migration.read_text(), database)
