from tracekit.capture.recorder.payloads import note_handle, parts_of

__all__ = ["note_handle", "parts_of"]
