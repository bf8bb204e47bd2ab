WITH by_counter AS (
    -- Builds that differ only in their folder share a catalogue. Their rows have both.
    SELECT catalogue, build AS own_build, folder, "function", counter, $release AS release,
        sum("count") AS part, $to_number(max(taken_at)) AS last_cut
    FROM $counts AS counts
    GROUP BY catalogue, own_build, folder, "function", counter, release
), by_function AS (
    SELECT catalogue, own_build, folder, "function", release, max(part) AS amount,
        max(last_cut) AS seen_at
    FROM by_counter
    GROUP BY catalogue, own_build, folder, "function", release
), totals AS (
    -- Every function of every module that was loaded, for which a row of function 0 stands.
    SELECT f.title AS title, f.file AS file, f.measure AS measure,
        CASE WHEN loaded.folder = '' THEN f.path ELSE loaded.folder || f.project_path END AS path,
        regexp_replace(f.title, '::<.*>$$', '') AS plain_name,
        CASE WHEN loaded.folder = '' THEN f.source_path ELSE loaded.folder || f.project_path END
            AS source_path,
        f.project_path AS project_path, f.identity AS identity, f.definition AS definition,
        f.line AS line, f.catalogue = loaded.catalogue AS has_counters,
        loaded.catalogue || loaded.own_build AS module, coalesce(ran.seen_at, 0) AS ran_at,
        -- A mark that is set once is pushed once. That a later delta lacks it says nothing.
        f.measure = 'ran' AND NOT f.repeats AS is_set_once,
        loaded.release AS release, loaded.seen_at AS seen_at, coalesce(ran.amount, 0) AS amount
    FROM $functions AS f
    JOIN (SELECT * FROM by_function WHERE "function" = 0) AS loaded
        ON loaded.catalogue = replace(f.catalogue, '-unused', '')
    LEFT JOIN by_function AS ran
        ON ran.catalogue = f.catalogue AND ran."function" = f."function"
        AND ran.release = loaded.release AND ran.own_build = loaded.own_build
    WHERE $built
)
