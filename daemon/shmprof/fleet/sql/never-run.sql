, loads AS (
    -- Files from before these columns were added have NULL or 0 in them.
    SELECT catalogue, build AS own_build, folder, name, host, CAST(labels AS String) AS label_text,
        min(coalesce(nullIf($to_number(attached_at), 0), $to_number(taken_at))) AS loaded_at,
        min(coalesce($to_number(started_at), 0)) AS first_start
    FROM $counts AS counts
    WHERE "function" = 0
    GROUP BY catalogue, own_build, folder, name, host, label_text
), deployed AS (
    SELECT catalogue, own_build, folder, name, label_text, min(loaded_at) AS first_at,
        max(has_expired) AS lacks_past
    FROM (
        SELECT *, loaded_at < min(first_start) OVER (PARTITION BY name, host) AS has_expired
        FROM loads
    ) AS by_host
    GROUP BY catalogue, own_build, folder, name, label_text
), versions AS (
    -- A binary is a release by itself. Scripts are deployed together, to one directory.
    SELECT loaded.catalogue || loaded.own_build AS module, loaded.name AS program,
        loaded.lacks_past AS lacks_past, f.project_path AS place, f.version AS version,
        CASE WHEN f.build_id <> '' THEN f.build
            ELSE loaded.label_text || coalesce(nullIf(loaded.folder, ''), f.top) END AS deployment,
        min(loaded.first_at) OVER (PARTITION BY coalesce(nullIf(loaded.own_build, ''), f.build))
            AS built_at
    FROM deployed AS loaded
    JOIN (
        SELECT DISTINCT catalogue, build, build_id, project_path,
            substring(definition, 1, 12) AS version,
            substring(source_path, 1, length(source_path) - length(project_path)) AS top
        FROM $functions AS f
    ) AS f ON replace(f.catalogue, '-unused', '') = loaded.catalogue
    WHERE $built
), dated AS (
    SELECT *, place = '' OR max(built_at) OVER (PARTITION BY program, place, version)
        = max(built_at) OVER (PARTITION BY program, place) AS is_newest
    FROM versions
), judged AS (
    -- A release has been replaced if it lacks the newest version of one of its files.
    SELECT module, lacks_past,
        min(is_newest) OVER (PARTITION BY program, module)
            AND min(has_newest) OVER (PARTITION BY program, deployment) AS is_in_use
    FROM (
        SELECT *, max(is_newest) OVER (PARTITION BY program, deployment, place) AS has_newest
        FROM dated
    ) AS by_file
), modules AS (
    SELECT module, max(is_in_use) AS is_current, max(lacks_past) AS is_partial
    FROM judged
    GROUP BY module
), marked AS (
    SELECT title, file, plain_name, source_path, project_path, identity, definition, line, seen_at,
        identity <> '' AS is_mapped,
        CASE WHEN $new = '' THEN is_current ELSE release = $new END AS is_wanted,
        -- With no push in the period, nothing is known of it.
        max(seen_at) OVER () >= $since AS is_watched,
        -- When it last ran, or for ever if it may still be running unseen. `main` runs for as long
        -- as its process does.
        CASE
            WHEN is_set_once AND (ran_at > 0 OR is_partial) THEN $for_ever
            WHEN regexp_replace(plain_name, '^[[:word:]]+::', '') = 'main'
                AND (ran_at > 0 OR path = '') THEN $for_ever
            ELSE ran_at
        END AS used_at,
        -- The base name to compare with rows that have no map. An empty one fits any file. A static
        -- function in a header has the `file` that includes it, which says nothing.
        CASE
            WHEN identity = '' THEN regexp_replace(file, '.*[.]gcda$$', '')
            WHEN file = '' OR file = regexp_replace(source_path, '.*/', '')
                THEN regexp_replace(source_path, '.*/', '')
            ELSE ''
        END AS base
    FROM totals JOIN modules USING (module)
), sided AS (
    -- A row with no map is not listed if a function that it could be has a map.
    SELECT *, CASE WHEN is_mapped THEN 0 ELSE used_at END AS unmapped_at,
        CASE WHEN NOT is_mapped THEN 0 WHEN is_wanted THEN $for_ever ELSE used_at END AS mapped_at
    FROM marked
), matched AS (
    -- A function that ran in any build has run, whatever became of it later. A row with no map
    -- counts for every function that it could be.
    SELECT *,
        CASE WHEN is_mapped THEN greatest(
            max(used_at) OVER (PARTITION BY project_path, identity),
            max(used_at) OVER (PARTITION BY source_path, identity),
            max(unmapped_at) OVER by_base,
            max(CASE WHEN base = '' THEN unmapped_at ELSE 0 END) OVER by_name,
            CASE WHEN base = '' THEN max(unmapped_at) OVER by_name ELSE 0 END
        ) ELSE greatest(
            max(greatest(mapped_at, unmapped_at)) OVER by_base,
            max(CASE WHEN base = '' THEN mapped_at ELSE 0 END) OVER by_name,
            CASE WHEN base = '' THEN max(mapped_at) OVER by_name ELSE 0 END
        ) END AS own_at
    FROM sided
    WINDOW by_name AS (PARTITION BY plain_name), by_base AS (PARTITION BY plain_name, base)
), defined AS (
    -- A template has run if any of its instances has, and is listed under the first one's title.
    SELECT *,
        CASE WHEN is_mapped THEN max(own_at) OVER instances ELSE own_at END AS any_at,
        CASE WHEN is_mapped THEN min(CASE WHEN is_wanted THEN title END) OVER instances
            ELSE title END AS first_title,
        -- Outside git, two programs that share a file can disagree on where their project starts.
        argMax(project_path, length(project_path)) OVER (PARTITION BY source_path) AS place
    FROM matched
    WHERE project_path <> '' OR NOT is_mapped  -- leaves out dependencies
    WINDOW instances AS (PARTITION BY project_path, definition)
), unused AS (
    SELECT min(title) AS one_title, min(file) AS one_file, place, max(any_at) AS last_ms,
        argMax(line, (seen_at, line)) AS last_line
    FROM defined
    WHERE is_wanted AND is_watched
    GROUP BY plain_name, place, CASE WHEN is_mapped THEN identity ELSE file END
    HAVING max(any_at) < $since AND min(title) = min(first_title)
)
SELECT one_title AS title, one_file AS file, place AS project_path, last_line AS line,
    $last_run AS last_run
FROM unused
ORDER BY last_ms, file, title, project_path, line
