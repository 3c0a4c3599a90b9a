"""The trace file, and the other files that can stand in for one.

Writing:  entry -> redact (masks) -> encoder (chain, sealing, keys) -> a line
Reading:  source (lines) -> reader for our own format, or importers for the rest -> events

`header` is the first line, `limits` what is refused, `verify` the check of chain and signature,
and `folder` finds traces on disk. docs/format.md and schemas/ describe the format.
"""
