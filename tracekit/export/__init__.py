"""Traces in other tools' formats.

parquet    the index's tables, partitioned by date
html/      one web page with a call, many calls or a test run
perfetto   Chrome trace JSON
spans      OpenTelemetry spans with the GenAI names, which `otlp` sends
wav        the caller on the left and the model on the right
files      writing a file that is private, and whole or absent
"""
