{# The rows that have these keys. An undo starts with this, and nothing would check what a new trigger does in it. #}
{% from "sqlite/cells.sql" import fail, listed, row %}
SELECT {{ row(table, "t.") }} AS cutonce_row FROM {{ listed([keys], table.key) }} AS v CROSS JOIN {{ table.sql }} AS t
WHERE 1{% for name in table.key %} AND t.{{ name | identifier }} = v.column{{ loop.index }}{% endfor %}

LIMIT CASE WHEN EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger'
  AND 'main."' || replace(tbl_name, '"', '""') || '"' = {{ table.sql | literal("sqlite") }} COLLATE NOCASE
) THEN {{ fail("the table has got a trigger since, so nothing was written") }} ELSE -1 END
