from tracekit.rules.lifecycle.reset import ResetOnTurnComplete

__all__ = ["ResetOnTurnComplete"]
