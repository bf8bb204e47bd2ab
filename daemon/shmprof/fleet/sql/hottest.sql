SELECT title, path, measure, sum(amount) AS total
FROM totals
WHERE amount > 0
GROUP BY title, path, measure
ORDER BY total DESC, title, path
