"""`digest(value)` in SQL, which must not pass over calls that have another key in silence."""

import duckdb

from tracekit.index.database import literal
from tracekit.text import counted
from tracekit.trace import keys


def define(db: duckdb.DuckDBPyConnection) -> None:
    """It fails if any call that the views show was recorded with another key."""
    _, problem = other_keys(db)
    # A bare error() has no type, so DuckDB may take it for NULL and never run it.
    failing = f"CASE WHEN value IS NULL THEN '' ELSE error({literal(problem)}) END"
    db.execute(f"CREATE MACRO digest(value) AS {failing}" if problem else _macro())


def allow_some_other_keys(db: duckdb.DuckDBPyConnection) -> str | None:
    """Gives the problem, for the caller to show. With no call to match, it still fails."""
    has_ours, problem = other_keys(db)
    if has_ours and problem:
        db.execute(_macro())
    return problem if has_ours else None


def other_keys(db: duckdb.DuckDBPyConnection) -> tuple[bool, str | None]:
    """Whether any call has the user's key, and what to say of those that do not."""
    ours = keys.key_id(keys.ensure_key("digest"))
    query = f"""
        SELECT count_if(key_id = '{ours}'), count_if(key_id != '{ours}'),
            min(key_id) FILTER (key_id != '{ours}')
        FROM private_calls()
    """
    [(matching, others, example)] = db.execute(query).fetchall()
    problem = (
        f"digest() cannot match {counted(others or 0, 'call')} recorded with another digest key, "
        f"such as {example}; yours is {ours}. Set TRACEKIT_DIGEST_KEY"
    )
    return bool(matching), problem if others else None


def _macro() -> str:
    """What `digest_token` gives for a text or a number.

    DuckDB has SHA-256 and no HMAC, and needs NumPy to call Python. So this spells out RFC 2104.
    """
    key = keys.ensure_key("digest").ljust(64, b"\0")
    inner, outer = (bytes(byte ^ pad for byte in key).hex() for pad in (0x36, 0x5C))
    zeros = "[.]0*$|([.].*[1-9])0+$"  # 12.0 is 12, and 12.50 is 12.5
    return f"""
        CREATE MACRO private_token(kind, text) AS '<' || kind || ':' || length(text) || ':' || left(
            sha256(unhex('{outer}' || sha256(unhex('{inner}') || encode(kind || ':' || text)))), 16
        ) || '>';
        CREATE OR REPLACE MACRO digest(value) AS CASE
            WHEN regexp_matches(typeof(value), '^(U?[A-Z]*INT(EGER)?|DOUBLE|FLOAT|DECIMAL.*)$')
            THEN private_token('number', regexp_replace(value::VARCHAR, '{zeros}', '\\1'))
            ELSE private_token('text', value::VARCHAR)
        END
    """
