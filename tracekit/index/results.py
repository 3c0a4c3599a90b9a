from tracekit.query.results import Answer as Answer
