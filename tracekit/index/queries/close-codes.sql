-- Who closed connections, with which code, and the commonest reason
SELECT
    closed_by,
    close_code,
    count(*) AS closes,
    count(DISTINCT path) AS traces,
    mode(nullif(message ->> 'reason', '')) AS reason
FROM events
WHERE closed_by IS NOT NULL
GROUP BY ALL
ORDER BY closes DESC, closed_by, close_code
