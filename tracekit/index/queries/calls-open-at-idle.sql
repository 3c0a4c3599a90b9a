-- Calls that were still open when the server said IDLE
SELECT trace_id, seq, name, call_id, model, stage, round(duration_ms) AS duration_ms, path
FROM tool_calls
WHERE open_at_idle
ORDER BY path, seq, number
