"""Every trace of a folder or a bucket as SQL tables, and their upkeep.

    tables           the columns, with their types and comments
    named            the usual questions
    listing          the files to index, each with a stamp that changes when it does
    rows             one trace as rows, holding no more than a `hashed` trace would
    particulars      what those need from its events; `faults` is what `triage` groups
    parquet_writer   rows on their way to Parquet
    part             the job: some traces in, one immutable folder of Parquet files out
    cluster          runs the jobs on Dask
    store            which parts are current, who reads them, and their removal
    refresh          brings the store up to date with the traces, reporting to a `progress`
    connection       an in-memory DuckDB with a view for each table
    parts            the SQL over a store's parts
    database         opening DuckDB, and quoting

There is no database file, because DuckDB's admits one writer and no reader beside it. A part is
published by a rename and never changed, so a reader needs no lock and a kill spoils nothing.

A bucket holds each call's rows beside its traces, and only a trace that has none is indexed here.

    records          all of a call's rows as one, so that they arrive, repeat and go together
    row_files        files of records: writing one, and fetching the columns that are needed
    shipped          the SQL over those files, which takes one record for each call
    on_demand        a connection that fetches a table when a statement first names it
    merging          small files into large ones, less what is repeated or erased
    upkeep           what `tracekit index` does to a bucket
"""
