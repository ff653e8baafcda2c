{# The whole rows that have the keys in a list of maps. #}
{% import "postgresql/macros.sql" as m %}
SELECT {{ m.cells("t", table.types) }} AS cells FROM {{ table.sql }} t
WHERE ({% for name in table.key %}t.{{ name | identifier }}{{ ", " if not loop.last }}{% endfor %}) IN (
  SELECT {% for name in table.key %}{{ m.value("k", table, name) }}{{ ", " if not loop.last }}{% endfor %}
  FROM unnest({{ keys | default("$1") }}::jsonb[]) k)
