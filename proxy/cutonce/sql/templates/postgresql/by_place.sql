{# The whole rows that are stored at some places. #}
{% import "postgresql/macros.sql" as m %}
SELECT {{ m.place("t") }} AS place, t.ctid AS tid, {{ m.cells("t", table.types) }} AS cells FROM {{ table.sql }} t
WHERE t.ctid = ANY ($1)
