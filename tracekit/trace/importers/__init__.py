"""Files that other tools and people write, recognised by their content.

To read a new form, add one module to `formats/`. An importer redacts nothing: `tracekit import`
and the index do, with the same redactor as the recorder.
"""
