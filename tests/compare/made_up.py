"""Synthetic rows of two releases, with no traces behind them."""


def fleet(
    db,
    calls=400,
    seed=0,
    release="if(is_after, 'new', 'old')",
    fault="false",
    tool="NULL::VARCHAR",
    age="length_ms * draw(9)",
    ms="1",
    usd="1",
):
    """All but the first two are SQL about call `i`. `ms` and `usd` scale the later release."""
    statements = f"""
        CREATE OR REPLACE TABLE drawn AS
        SELECT *, {fault} AS is_faulty, {tool} AS tool, {age} AS age FROM (
            SELECT i, i >= {calls} / 2 AS is_after, draw(1) AS luck,
                floor(draw(2) * 8)::INT AS region,
                'sdk/' || floor(draw(3) * 3)::INT AS sdk, draw(4) < 0.7 AS compresses,
                'model' || floor(draw(13) * 3)::INT AS model,
                -ln(1 - draw(5)) * 180000 AS length_ms
            FROM range({calls}) numbers(i)
        );
        CREATE OR REPLACE TABLE sessions AS SELECT
            i::VARCHAR AS trace_id, i::VARCHAR AS path, model, sdk, true AS kept,
            TIMESTAMP '2026-03-01' + to_seconds(i) AS started_at, '1' AS checked_by, 9 AS events,
            length_ms AS duration_ms, length_ms AS connection_ms, is_faulty::INT AS errors,
            0 AS warnings, if(is_faulty, 'dropped', 'completed') AS outcome,
            MAP {{'release': {release}, 'region': region::VARCHAR,
                'user': floor(draw(6) * 150)::VARCHAR}} AS tags,
            ['called tool' || n FOR n IN range(30) IF hash(i, n::INT, {seed}) % 3 = 0]
                || if(compresses, ['setup has compression'], []) AS traits,
            exp(draw(7) + draw(10)) * 300 * if(is_after, {ms}, 1) AS reply_ms,
            NULL::DOUBLE AS answer_ms,
            exp(draw(8) + draw(11)) / 100 * if(is_after, {usd}, 1) AS cost_usd
        FROM drawn;
        CREATE OR REPLACE MACRO private_calls() AS TABLE FROM sessions;
        CREATE OR REPLACE MACRO private_faults() AS TABLE SELECT
            i::VARCHAR AS trace_id, i::VARCHAR AS path, 'a-rule' AS rule, 'error' AS severity,
            '' AS message, 1 AS seq, tool, NULL::VARCHAR AS close_reason, false AS is_consequence,
            []::STRUCT(file VARCHAR, line BIGINT, "function" VARCHAR)[] AS "at",
            age AS connection_ms
        FROM drawn WHERE is_faulty
    """
    db.execute("CREATE OR REPLACE MACRO draw(text) AS (md5_number_lower(text) % 1000003) / 1000003")
    db.execute(statements.replace("draw(", f"draw(i || ' {seed} ' || "))
    return db


def verdicts(found):
    """The rules and the measures that are new or worse."""
    changes = {one.rule: one.change for one in found.rules}
    changes |= {one.name: one.change for one in found.overall}
    return {name for name, change in changes.items() if change.is_regression}
