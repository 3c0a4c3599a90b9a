-- The share of calls with each outcome, with their usual length and their cost
SELECT
    outcome,
    count(*) AS calls,
    round(count(*) / sum(count(*)) OVER (), 4) AS share,
    round(quantile_cont(duration_ms, 0.5)) AS p50_duration_ms,
    round(sum(cost_usd), 6) AS cost_usd
FROM sessions
GROUP BY outcome
ORDER BY calls DESC, outcome
