"""Calls in a bucket, or in a folder that `ship` has filled.

    objects    listing, reading, writing and deleting in S3, Cloud Storage or a folder
    layout     the name under which each thing is stored
    cache      reading a bucket through a private copy on this machine
    room       the limit on that copy's size
    ids        finding a trace by its id, with no listing
    erasures   the markers that keep an erased call from coming back

obstore is imported only when a bucket is opened, so nothing else needs the `cloud` extra.
"""
