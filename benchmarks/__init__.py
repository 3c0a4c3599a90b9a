"""`make bench`. Each module measures something beside its baseline; docs/performance.md has the
figures."""
