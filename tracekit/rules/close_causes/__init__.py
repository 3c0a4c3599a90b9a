"""Why a connection ends badly. `abnormal-close` and `tracekit explain` share this table.

circumstances      what a trace shows around a close
suspect_settings   the settings of a setup that a refusal may be about
causes             each known cause: how to tell it from the others, and the fix
reasons            each known code and reason, with its causes from most to least likely
advice             the likeliest cause of one close, and a fix that suits its trace
"""
