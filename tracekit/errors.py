"""The one exception that users see."""


class TracekitError(Exception):
    """tracekit could not do the job. The message is one line that names the cause."""
