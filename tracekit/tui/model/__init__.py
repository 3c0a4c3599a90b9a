"""A trace, indexed so that no move costs more at its end than at its start.

    feed         the file as a stream of events that can be taken up again, without its media
    scan         one pass that fills `stops` and `lanes`, and keeps a state every so often
    stops        where each kind of event, each call and each change of state is
    breakpoints  those that a trace offers
    lanes        the timeline, as spans
    rows         the event list, filtered (`query`) and folded; `wording` has its lines
    cursor       where the user is, and every way of moving
    sessions     the traces of a folder

Nothing here knows of Textual.
"""
