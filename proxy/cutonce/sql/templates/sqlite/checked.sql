{# One statement, as the server takes no more. It selects no row unless its preview is still the one that was shown,
   and fails on a row that comes out otherwise. With WITH in front, the server commits it and returns its rows. #}
{% from "sqlite/cells.sql" import cell, fail, row %}
{% set unchanged %}(SELECT lines FROM ({{ preview }})) = {{ lines | literal("sqlite") }}{% endset %}
{{ "WITH cutonce AS (SELECT 1)" if not s.ctes }}
{% if s.verb == "insert" %}
{{ s.ctes }} INSERT INTO {{ table.sql }} AS {{ s.alias }} ({{ listed | map("identifier") | join(", ") }})
SELECT * FROM ({{ s.source }}) WHERE {{ unchanged }} {{ s.text.match(".*?(?P<upsert>\\bON\\s+CONFLICT\\b.*|$)").upsert }}
{% else %}
{{ s.text.match("(?P<head>.*?)(\\bWHERE\\b.*)?").head }} WHERE ({{ s.where or 1 }}) AND {{ unchanged }}
{% endif %}
RETURNING CASE WHEN ''{% for name in known %} || coalesce({{ cell(name | identifier) }}, 'NULL') || ','{% endfor %} IN (
  {% for cells in outcomes %}
    {% set line %}{% for name in known %}{{ cells[name] or "NULL" }},{% endfor %}{% endset %}
    {{- line | literal("sqlite") }}{{ "," if not loop.last }}
  {% endfor %}
) THEN {{ row(table) }} ELSE {{ fail("a row is not as it was shown, so nothing was written") }} END AS cutonce_row
{{- ", " ~ s.returning if s.returning }}
