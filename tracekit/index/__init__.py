"""Every trace of a folder or a bucket as SQL tables, and their upkeep.

    tables           the columns, with their types and comments
    named            the usual questions
    listing          the files to index, each with a stamp that changes when it does
    rows             one trace as rows, holding no more than a `hashed` trace would
    parquet_writer   rows on their way to Parquet
    part             the job: some traces in, one immutable folder of Parquet files out
    cluster          runs the jobs on Dask
    store            which parts are current, who reads them, and their removal
    refresh          brings the store up to date with the traces, reporting to a `progress`
    connection       an in-memory DuckDB with a view over the parts for each table
    database         opening DuckDB, and quoting

There is no database file, because DuckDB's admits one writer and no reader beside it. A part is
published by a rename and never changed, so a reader needs no lock and a kill spoils nothing.
"""
