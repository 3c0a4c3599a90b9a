"""Every trace of a folder as six SQL tables.

    tables       the columns, with their types and comments
    rows         one trace as rows, holding no more than a `hashed` trace would
    part         the job: some traces in, one immutable folder of Parquet files out
    workers      runs jobs on this machine's cores; `cluster` runs them on Dask
    store        the hidden folder: which parts are current, who reads them, and their removal
    refresh      brings the store up to date with the traces
    connection   an in-memory DuckDB with a view over the parts for each table
    results      a query's answer as text, CSV or JSON; `named` has the usual questions
    compare      models side by side, with `statistics`
    suite        what each task should do; `grading` holds a trace against it

There is no database file, because DuckDB's admits one writer and no reader beside it. A part is
published by a rename and never changed, so a reader needs no lock and a kill spoils nothing.
"""
