WITH by_counter AS (
    SELECT catalogue, "function", counter, $release AS release, sum("count") AS part
    FROM $counts
    WHERE $chosen
    GROUP BY catalogue, "function", counter, release
), by_function AS (
    SELECT catalogue, "function", release, max(part) AS amount
    FROM by_counter
    GROUP BY catalogue, "function", release
), totals AS (
    -- Every function of every module that was loaded, for which a row of function 0 stands.
    SELECT f.title AS title, f.path AS path, f.file AS file, f.measure AS measure,
        loaded.release AS release, coalesce(ran.amount, 0) AS amount
    FROM $functions AS f
    JOIN (SELECT catalogue, release FROM by_function WHERE "function" = 0) AS loaded
        ON loaded.catalogue = f.catalogue
    LEFT JOIN by_function AS ran
        ON ran.catalogue = f.catalogue AND ran."function" = f."function"
        AND ran.release = loaded.release
    WHERE $built
)
