-- A function that ran in any build has run, whatever became of it later.
SELECT title, file
FROM totals
GROUP BY title, file
HAVING max(amount) = 0 AND count(CASE WHEN release = $new THEN 1 END) > 0
    -- A mark is pushed once, when it is set. That a period lacks it says nothing.
    AND NOT ($is_period AND count(CASE WHEN measure = 'ran' THEN 1 END) > 0)
ORDER BY file, title
