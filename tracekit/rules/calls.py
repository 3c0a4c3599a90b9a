from tracekit.rules.tools.effects import DuplicateExecution

__all__ = ["DuplicateExecution"]
