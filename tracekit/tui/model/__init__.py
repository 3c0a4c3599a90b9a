"""A trace, indexed so that no move costs more at its end than at its start.

feed         the file as a stream of events that can be taken up again, without its media
scan         one pass that fills everything below, and keeps a state every so often
stops        where each kind of event, call and change of state is
lanes        the timeline, as spans
rows         the event list: filtered and folded
wording      an event or a run of them as a line
cursor       where the user is
sessions     the traces of a folder
"""
