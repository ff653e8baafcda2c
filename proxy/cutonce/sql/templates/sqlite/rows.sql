{# The rows that a statement would change, as a JSON list of [before, after]. NULL if they are too many or too big. #}
{% from "sqlite/cells.sql" import cell_of, row, stored %}
{% set target = table.sql ~ " AS " ~ s.alias %}
{% set unknown_cell = unknown | literal("sqlite") %}
{% set old = row(table, s.alias ~ ".") %}
{% set updated %}
json_object({% for name, value in sets.items() %}{{ name | literal("sqlite") }},
  {{ cell_of(stored(value, columns[name].affinity)) if value else unknown_cell }}{{ ", " if not loop.last }}{% endfor %})
{% endset %}
SELECT iif(count(*) > {{ database.max_rows }} OR sum(length(CAST(line AS BLOB))) > {{ database.max_bytes }},
  NULL, json_group_array(json(line))) AS lines
FROM ({{ s.ctes }} SELECT * FROM (
{% if s.verb == "insert" %}
  WITH cutonce_source({{ listed | map("identifier") | join(", ") }}) AS ({{ s.source }})
  SELECT
  {% set created %}
    json_array(NULL, json_array({% for name, column in columns.items() %}
      {% if name in varying %}{{ unknown_cell }}{% else %}
        coalesce({{ cell_of("excluded." ~ name | identifier) }}, {{ unknown_cell if column.numbered else "NULL" }})
      {% endif %}{{ ", " if not loop.last }}{% endfor %}))
  {% endset %}
  {% if conflict %}
    {% set same %}{% for name in conflict %}{{ s.alias }}.{{ name | identifier }} = excluded.{{ name | identifier }} AND {% endfor %}{% endset %}
    CASE WHEN NOT EXISTS (SELECT 1 FROM {{ target }} WHERE {{ same }} 1) THEN {{ created }}
    {% if sets %}
      ELSE (SELECT json_array({{ old }}, {{ updated }}) FROM {{ target }} WHERE {{ same }} ({{ s.where or 1 }}))
    {% endif %}
    END
  {% else %}{{ created }}{% endif %}
  AS line FROM (SELECT {% for name, column in columns.items() %}
    {{ stored(name | identifier if name in listed else "NULL" if name in varying or column.numbered else column.fallback, column.affinity) }}
    AS {{ name | identifier }}{{ ", " if not loop.last }}{% endfor %} FROM cutonce_source LIMIT -1 OFFSET 0) AS excluded
{% else %}
  SELECT json_array({{ old }}, {{ updated if sets else "NULL" }}) AS line
  FROM {{ target }}{{ ", " ~ s.joined if s.joined }} WHERE ({{ s.where or 1 }})
{% endif %}
) WHERE line IS NOT NULL LIMIT {{ database.max_rows + 1 }})
