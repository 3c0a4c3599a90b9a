-- Who kept callers waiting, and each one's share of all the waiting
SELECT
    owner,
    tool,
    count(*) AS waits,
    round(sum(duration_ms) / 1000, 1) AS total_s,
    round(sum(duration_ms) / sum(sum(duration_ms)) OVER (), 4) AS share,
    round(quantile_cont(duration_ms, 0.5)) AS p50_ms,
    round(quantile_cont(duration_ms, 0.95)) AS p95_ms
FROM waits
GROUP BY owner, tool
ORDER BY total_s DESC, owner, tool
