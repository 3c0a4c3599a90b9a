"""What the caller heard of the model's speech, and when. The timeline, the transcript and the
exported audio all follow it.

    queue     a player, which plays audio in the order of its arrival
    estimate  such a player for a trace with no caller's leg, steered by the app's signals
    listener  the replies of a call, and the pieces of them that were played
    flaws     speech that was lost, stale, late or cut off
    lanes     all this, what the caller said and their waits, for the timeline
"""
