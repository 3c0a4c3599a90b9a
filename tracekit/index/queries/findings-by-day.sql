-- How often each rule fired, by the day on which the call began (UTC)
SELECT started_at::DATE AS day, rule, severity, count(*) AS findings, count(DISTINCT path) AS traces
FROM findings JOIN sessions USING (path)
GROUP BY ALL
ORDER BY day DESC NULLS LAST, findings DESC, rule, severity
