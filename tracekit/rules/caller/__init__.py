"""Faults between the app and its caller. All of them need the caller's leg.

    base        what the rules here share: places in code, and the replies as they were heard
    replies     each reply of the model's, with what the caller's player did with it
    intervals   arithmetic on stretches of audio
    lost        speech that the caller never hears
    distorted   speech that is distorted or choppy
    barge_in    an old reply that goes on after an interruption, for `stale-playback`
    microphone  the caller's speech on its way to the model
    endings     one leg that outlives the other
    frames      frames that are malformed, or go to the wrong call

The leg's events come in batches, up to `LAG_MS` after what they describe. So a rule here judges by
when things happened, and never by the absence of an event that may still be on its way.
"""
