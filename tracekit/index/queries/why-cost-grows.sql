-- Tokens and cost of one turn as calls go on: retained context is billed again each turn
SELECT
    model,
    (2 ** floor(log2(turn)))::BIGINT AS from_turn,
    count(DISTINCT (path, turn)) AS turns,
    round(coalesce(sum(tokens) FILTER (direction = 'in'), 0) / turns) AS tokens_in,
    round(coalesce(sum(tokens) FILTER (direction = 'in' AND modality = 'audio'), 0) / turns) AS audio_in,
    round(coalesce(sum(tokens) FILTER (direction = 'out'), 0) / turns) AS tokens_out,
    round(sum(cost_usd) / turns, 6) AS usd_per_turn,
    round(sum(cost_usd), 6) AS total_usd
FROM usage
GROUP BY model, from_turn
ORDER BY model, from_turn
