-- Percentiles of first audio, first substantive answer and task completion, by model
SELECT
    model,
    measure,
    count(*) AS n,
    round(quantile_cont(ms, 0.5)) AS p50_ms,
    round(quantile_cont(ms, 0.95)) AS p95_ms,
    round(quantile_cont(ms, 0.99)) AS p99_ms
FROM interactions
UNPIVOT (ms FOR measure IN (first_audio_ms, first_substantive_ms, task_complete_ms))
GROUP BY ALL
ORDER BY measure, model
