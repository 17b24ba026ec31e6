"""The descriptions in crates/store/.sqlx, which the compiler trusts. It notices by itself when one is missing."""

import json
import re

import pytest

from devtools import sql

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|r#"(.*?)"#|"((?:[^"\\]|\\.)*)"', re.DOTALL)


@pytest.fixture(scope="module")
def descriptions():
    found = [json.loads(path.read_text()) for path in sorted(sql.DESCRIPTIONS.glob("*"))]
    assert found, "run ./dev sql"
    return {it["query"]: it["describe"] for it in found}


@pytest.fixture(scope="module")
def database(postgres):
    postgres.execute("CREATE DATABASE described")
    sql.migrate(postgres, "described")
    yield "described"
    postgres.execute("DROP DATABASE described")


def catalog_name(sqlx_name):
    """`_uuid` for `UuidArray`."""
    return ("_" if sqlx_name.endswith("Array") else "") + sqlx_name.removesuffix("Array").lower()


def test_each_query_has_the_types_that_were_described(descriptions, postgres, database):
    script = [f'PREPARE "{number}" AS {query};' for number, query in enumerate(descriptions)]
    script.append("""SELECT json_agg(json_build_array(parameter_types::oid[], result_types::oid[]) ORDER BY name::int)
                     FROM pg_prepared_statements""")
    prepared = json.loads(postgres.run_script("\n".join(script), database))
    names = dict(postgres.rows("SELECT oid, typname FROM pg_type", database))

    for (query, described), types in zip(descriptions.items(), prepared, strict=True):
        stored = [described["parameters"]["Left"], [column["type_info"] for column in described["columns"]]]
        actual = [[names[oid] for oid in oids or []] for oids in types]
        assert [[catalog_name(name) for name in it] for it in stored] == actual, f"run ./dev sql for: {query}"


def test_no_column_that_was_described_as_not_null_can_be_null(descriptions, postgres, database):
    described = {
        (column["origin"]["Table"]["table"], column["origin"]["Table"]["name"])
        for it in descriptions.values()
        for column, is_nullable in zip(it["columns"], it["nullable"], strict=True)
        if is_nullable is False
    }
    not_null = postgres.rows("SELECT attrelid::regclass, attname FROM pg_attribute WHERE attnotnull", database)
    assert ("objects", "name") in described
    assert described - set(map(tuple, not_null)) == set(), "run ./dev sql"


def test_no_description_is_of_a_query_that_is_gone(descriptions):
    sources = [path.read_text() for path in (sql.STORE / "src").rglob("*.rs")]
    literals = {raw or plain for source in sources for raw, plain in _COMMENT_OR_STRING.findall(source)} - {""}

    def is_made_of_literals(text):
        return not text or any(text.startswith(it) and is_made_of_literals(text[len(it) :]) for it in literals)

    assert [query for query in descriptions if not is_made_of_literals(query)] == [], "run ./dev sql"
