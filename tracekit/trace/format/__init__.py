"""Writes and reads the lines of one trace file.

envelope         the fields around a frame or a signal
routine_frames   recognises and measures audio and empty frames without parsing them
run_lines        many such frames as one line, and back
encoder          steps as lines
chain, sealing   the links and the signature; originals for the holder of a private key
reader           a file as events and runs, around any damage
blocks           the reader's fast way through undamaged lines
"""
