{# The rows that have these keys. #}
{% from "sqlite/cells.sql" import listed, row %}
SELECT {{ row(table, "t.") }} AS cutonce_row FROM {{ listed([keys], table.key) }} AS v CROSS JOIN {{ table.sql }} AS t
WHERE 1{% for name in table.key %} AND t.{{ name | identifier }} = v.column{{ loop.index }}{% endfor %}
