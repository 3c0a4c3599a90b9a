-- Who closed connections, with which code, and the commonest reason
SELECT
    closed_by,
    close_code,
    count(*) AS closes,
    count(DISTINCT path) AS traces,
    first(reason ORDER BY reason IS NULL, alike DESC, reason) AS reason
FROM (SELECT *, count(*) OVER (PARTITION BY closed_by, close_code, reason) AS alike FROM private_closes())
GROUP BY ALL
ORDER BY closes DESC, closed_by, close_code
