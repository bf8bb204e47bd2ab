, placed AS (
    -- A row with no project path could be any of its namesakes, so they all go by `file`.
    SELECT title, plain_name, file, identity, has_counters, release, amount,
        CASE WHEN min(project_path) OVER (PARTITION BY plain_name, file) = '' THEN ''
            ELSE project_path END AS place,
        min(identity) OVER () <> '' AS all_have_maps
    FROM totals
    WHERE release IN ($old, $new)
), sides AS (
    SELECT CASE WHEN min(title) = max(title) THEN min(title) ELSE plain_name END AS one_title,
        max(file) AS one_file, place,
        count(CASE WHEN release = $old THEN 1 END) AS in_old,
        count(CASE WHEN release = $new THEN 1 END) AS in_new,
        sum(CASE WHEN release = $old THEN amount ELSE 0 END) AS old_total,
        sum(CASE WHEN release = $new THEN amount ELSE 0 END) AS new_total
    FROM placed
    -- Only a map lists a function that has no counters, so a build without one may have it too.
    WHERE has_counters OR all_have_maps
    GROUP BY plain_name, place, CASE WHEN place = '' THEN file ELSE '' END,
        CASE WHEN place = '' THEN title ELSE identity END
), shares AS (
    -- Releases run for different lengths of time, so their shares are compared.
    SELECT *,
        100 * new_total / greatest(sum(new_total) OVER (), 1)
            - 100 * old_total / greatest(sum(old_total) OVER (), 1) AS shift
    FROM sides
)
SELECT one_title AS title, one_file AS file,
    CASE
        WHEN in_old = 0 THEN 'added'
        WHEN in_new = 0 THEN 'removed'
        WHEN old_total = 0 THEN 'started'
        WHEN new_total = 0 THEN 'stopped'
        WHEN shift > 0 THEN 'hotter'
        ELSE 'colder'
    END AS change,
    old_total, new_total, round(shift, 3) AS points, place AS project_path
FROM shares
WHERE in_old = 0 OR in_new = 0 OR shift <> 0
ORDER BY abs(shift) DESC, title, file, project_path
