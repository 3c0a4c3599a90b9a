"""Files that other tools and people write, recognised by their content.

An importer takes a path and returns a header and the entries. It redacts nothing: `tracekit
import` and the index do, with the same redactor as the recorder.
"""
