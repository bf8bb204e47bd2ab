WITH by_counter AS (
    SELECT catalogue, "function", counter, $release AS release, sum("count") AS part,
        $to_number(max(taken_at)) AS last_cut
    FROM $counts
    WHERE $chosen
    GROUP BY catalogue, "function", counter, release
), by_function AS (
    SELECT catalogue, "function", release, max(part) AS amount, max(last_cut) AS seen_at
    FROM by_counter
    GROUP BY catalogue, "function", release
), totals AS (
    -- Every function of every module that was loaded, for which a row of function 0 stands.
    SELECT f.title AS title, f.path AS path, f.file AS file, f.measure AS measure,
        regexp_replace(f.title, '::<.*>$$', '') AS plain_name,
        coalesce(f.source_path, '') AS source_path, coalesce(f.project_path, '') AS project_path,
        coalesce(f.identity, '') AS identity, coalesce(f.definition, '') AS definition,
        coalesce(f.line, 0) AS line, f.catalogue = loaded.catalogue AS has_counters,
        loaded.catalogue AS module, coalesce(ran.seen_at, 0) AS ran_at,
        -- A mark that is set once is pushed once. That a later delta lacks it says nothing.
        f.measure = 'ran' AND NOT coalesce(f.repeats, false) AS is_set_once,
        loaded.release AS release, loaded.seen_at AS seen_at, coalesce(ran.amount, 0) AS amount
    FROM $functions AS f
    JOIN (SELECT catalogue, release, seen_at FROM by_function WHERE "function" = 0) AS loaded
        ON loaded.catalogue = replace(f.catalogue, '-unused', '')
    LEFT JOIN by_function AS ran
        ON ran.catalogue = f.catalogue AND ran."function" = f."function"
        AND ran.release = loaded.release
    WHERE $built
)
