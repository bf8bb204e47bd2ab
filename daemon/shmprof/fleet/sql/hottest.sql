, placed AS (
    -- A row with no project path could be any of its namesakes, so they all go by `path`.
    SELECT title, path, measure, identity, amount, ran_at, is_set_once,
        CASE WHEN min(project_path) OVER (PARTITION BY title, path, measure) = '' THEN ''
            ELSE project_path END AS place
    FROM totals
    WHERE ran_at > 0
), summed AS (
    SELECT title, max(path) AS one_path, measure, sum(amount) AS total, place,
        CASE WHEN max(is_set_once) THEN 0 ELSE max(ran_at) END AS last_ms
    FROM placed
    GROUP BY title, measure, place, CASE WHEN place = '' THEN path ELSE identity END
)
SELECT title, one_path AS path, measure, total$details
FROM summed
WHERE total > 0
ORDER BY total DESC, title, path, place
