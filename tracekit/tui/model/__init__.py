"""Moving about in a `report.scan.Scan`. No move costs more at its end than at its start.

    rows      the event list, filtered (`query`) and folded
    cursor    where the user is, and every way of moving
    sessions  the traces of a folder

Nothing here knows of Textual.
"""
