{# An undo inside `write.sql`. It is one statement, at whose end foreign keys are checked, so they set no order.
   PostgreSQL runs the last part first. So a table's rows are deleted, then updated, then added, which frees unique values. #}
{% import "postgresql/macros.sql" as m %}
{% set writing %}
WITH hits AS (SELECT (hit -> 'group')::int AS number, hit -> 'old' AS old, hit -> 'new' AS new FROM unnest($1) hit)
{% for name in groups | map("first") | unique(case_sensitive=true) %}
{% for action in ["insert", "update", "delete"] %}
{% for (_, _, columns), number in groups.items() | selectattr("0.0", "eq", name) | selectattr("0.1", "eq", action) %}
{% set table = tables[name] %}
, part{{ number }} AS (
{% if action == "insert" %}
  INSERT INTO {{ table.sql }} ({{ columns | map("identifier") | join(", ") }}) OVERRIDING SYSTEM VALUE
  SELECT {% for each in columns %}{{ m.value("hits.new", table, each) }}{{ ", " if not loop.last }}{% endfor %}

  FROM hits WHERE hits.number = {{ number }}
{% else %}
{% if action == "update" %}
  UPDATE {{ table.sql }} t SET
  {% for each in columns %}{{ each | identifier }} = {{ m.value("hits.new", table, each) }}{{ ", " if not loop.last }}{% endfor %} FROM hits
{% else %}
  DELETE FROM {{ table.sql }} t USING hits
{% endif %}
  WHERE hits.number = {{ number }}
    AND {{ m.has_key("t", "(CASE WHEN hits.number = " ~ number ~ " THEN hits.old END)", table) }}
{% endif %}
)
{% endfor %}
{% endfor %}
{% endfor %}
SELECT
{% endset %}
{% set given = {"writing": writing, "changes": changes, "exact": true, "tables": {} } %}
{% for name, table in tables.items() if table.key %}
  {% set by_key %}{% include "postgresql/by_key.sql" %}{% endset %}
  {% set _ = given.tables.update({name: {"sql": table.sql, "byKey": by_key, "unknown": table.generated + table.stamped} }) %}
{% endfor %}
{% include "postgresql/write.sql" %}
