"""One module for each form of file. Each defines `IMPORTER`, and is found by that alone."""
