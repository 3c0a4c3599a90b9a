-- Tokens and estimated cost by model, direction and modality
SELECT model, direction, modality, sum(tokens) AS tokens, round(sum(cost_usd), 6) AS cost_usd
FROM usage
GROUP BY ALL
ORDER BY cost_usd DESC NULLS LAST, model, direction, modality
