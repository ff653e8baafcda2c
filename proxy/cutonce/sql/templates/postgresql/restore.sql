{# An undo inside `write.sql`. It is one statement, at whose end foreign keys are checked, so its order is free. #}
{% import "postgresql/macros.sql" as m %}
{% set writing %}
WITH hits AS (SELECT (hit -> 'group')::int AS number, hit -> 'old' AS old, hit -> 'new' AS new FROM unnest($1) hit)
{% for name, action, columns in groups %}
{% set table = tables[name] %}
, part{{ loop.index0 }} AS (
{% if action == "insert" %}
  INSERT INTO {{ table.sql }} ({{ columns | map("identifier") | join(", ") }}) OVERRIDING SYSTEM VALUE
  SELECT {% for each in columns %}{{ m.value("hits.new", table, each) }}{{ ", " if not loop.last }}{% endfor %}

  FROM hits WHERE hits.number = {{ loop.index0 }}
{% else %}
{% if action == "update" %}
  UPDATE {{ table.sql }} t SET
  {% for each in columns %}{{ each | identifier }} = {{ m.value("hits.new", table, each) }}{{ ", " if not loop.last }}{% endfor %} FROM hits
{% else %}
  DELETE FROM {{ table.sql }} t USING hits
{% endif %}
  WHERE hits.number = {{ loop.index0 }}
    AND {{ m.has_key("t", "(CASE WHEN hits.number = " ~ loop.index0 ~ " THEN hits.old END)", table) }}
{% endif %}
)
{% endfor %}
SELECT
{% endset %}
{% set given = {"writing": writing, "changes": changes, "exact": true, "tables": {} } %}
{% for name, table in tables.items() if table.key %}
  {% set by_key %}{% include "postgresql/by_key.sql" %}{% endset %}
  {% set _ = given.tables.update({name: {"sql": table.sql, "byKey": by_key, "unknown": table.generated + table.stamped} }) %}
{% endfor %}
{% include "postgresql/write.sql" %}
