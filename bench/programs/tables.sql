-- A script for the benchmark to time: fills, indexes, rewrites and groups a table in memory.
CREATE TABLE items(id INTEGER PRIMARY KEY, name TEXT, body TEXT);
WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < 60000)
INSERT INTO items SELECT n, 'item ' || (n * 7919 % 10007), hex(zeroblob(n % 200)) FROM counter;
CREATE INDEX by_name ON items(name);
UPDATE items SET body = replace(body, '000', 'ab') WHERE id % 3 = 0;
SELECT count(*), sum(length(joined))
FROM (SELECT group_concat(upper(body)) AS joined FROM items GROUP BY name);
