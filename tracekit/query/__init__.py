"""Finding calls, and showing what a query answers.

    filters     --tag, --since and the rest, as values
    matching    the calls in the index that pass the filters
    selection   the traces that a command works on: a folder, a bucket or some files, filtered
    results     a query's answer as text, CSV or JSON

DuckDB is loaded only when a filter or a query needs it.
"""
