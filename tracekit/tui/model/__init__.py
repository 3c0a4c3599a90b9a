"""A trace, indexed so that no move costs more at its end than at its start.

    stops        a `report.scan` that also notes where each kind of event, call and change is
    breakpoints  those that a trace offers
    rows         the event list, filtered (`query`) and folded
    cursor       where the user is, and every way of moving
    sessions     the traces of a folder

Nothing here knows of Textual.
"""
