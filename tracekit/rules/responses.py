from tracekit.rules.tools.results import SchedulingUnsupported

__all__ = ["SchedulingUnsupported"]
