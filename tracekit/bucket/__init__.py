"""Traces in a bucket.

    objects   listing, reading, writing and deleting in S3, Cloud Storage or a folder
    layout    the name under which each trace is stored
    cache     reading a bucket through a private copy on this machine

obstore is imported only when a bucket is opened, so nothing else needs the `cloud` extra.
"""
