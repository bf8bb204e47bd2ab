, sides AS (
    SELECT title, file,
        count(CASE WHEN release = $old THEN 1 END) AS in_old,
        count(CASE WHEN release = $new THEN 1 END) AS in_new,
        sum(CASE WHEN release = $old THEN amount ELSE 0 END) AS old_total,
        sum(CASE WHEN release = $new THEN amount ELSE 0 END) AS new_total
    FROM totals
    WHERE release IN ($old, $new)
    GROUP BY title, file
), shares AS (
    -- Releases run for different lengths of time, so their shares are compared.
    SELECT *,
        100 * new_total / greatest(sum(new_total) OVER (), 1)
            - 100 * old_total / greatest(sum(old_total) OVER (), 1) AS shift
    FROM sides
)
SELECT title, file,
    CASE
        WHEN in_old = 0 THEN 'added'
        WHEN in_new = 0 THEN 'removed'
        WHEN old_total = 0 THEN 'started'
        WHEN new_total = 0 THEN 'stopped'
        WHEN shift > 0 THEN 'hotter'
        ELSE 'colder'
    END AS change,
    old_total, new_total, round(shift, 3) AS points
FROM shares
WHERE in_old = 0 OR in_new = 0 OR shift <> 0
ORDER BY abs(shift) DESC, title, file
