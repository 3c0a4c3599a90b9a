"""Moves finished traces from a container's disk to a bucket. It runs in a process of its own.

    calls     whether a trace may be shipped yet, and what the rules make of it
    upload    one file, compressed and confirmed
    journal   what has been done so far, and the rows that have yet to be sent
    rows      sends those, and merges small files of them
    shipper   one pass over the folder; `following` makes pass after pass
    metrics   the same facts for Prometheus

Every step can be done twice. A trace's key depends only on its header, rows that are sent twice are
read once, and a file is deleted last. So a kill or a second shipper does no harm.
"""
