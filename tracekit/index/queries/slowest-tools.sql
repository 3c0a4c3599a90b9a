-- Time from call to response for each tool, slowest first
SELECT
    name,
    count(*) AS calls,
    count(*) FILTER (outcome = 'failure') AS failed,
    count(*) FILTER (outcome IS NULL) AS no_result,
    round(quantile_cont(duration_ms, 0.5)) AS p50_ms,
    round(quantile_cont(duration_ms, 0.95)) AS p95_ms,
    round(max(duration_ms)) AS max_ms
FROM tool_calls
GROUP BY name
ORDER BY p95_ms DESC NULLS LAST, name
