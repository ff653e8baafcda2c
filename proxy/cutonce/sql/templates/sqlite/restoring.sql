{# Inserts, updates or deletes rows of one table. LIMIT is worked out first, and fails unless each row holds its `before`. #}
{% from "sqlite/cells.sql" import fail, listed %}
{% set names = table.types | reject("in", table.generated) | list %}
{% set olds = rows | map(attribute="before") | select | list %}
{% set news = rows | map(attribute="after") | select | list %}
{% if not olds %}
INSERT INTO {{ table.sql }} ({{ names | map("identifier") | join(", ") }}) SELECT * FROM {{ listed([news], names) }}
{% else %}
{% set same %}1{% for name in table.key %} AND t.{{ name | identifier }} = v.column{{ names.index(name) + 1 }}{% endfor %}{% endset %}
{% set held %}
(SELECT * FROM cutonce_rows LIMIT CASE WHEN {{ rows | length }} = (
  SELECT count(*) FROM cutonce_rows AS v CROSS JOIN {{ table.sql }} AS t WHERE {{ same }}
  {% for name in names %} AND +t.{{ name | identifier }} IS v.column{{ loop.index }} COLLATE BINARY{% endfor %}
) THEN -1 ELSE {{ fail("a row has changed since, so nothing was written") }} END) AS v
{% endset %}
WITH cutonce_rows AS MATERIALIZED {{ listed([olds, news] if news else [olds], names) }}
{% if news %}
UPDATE {{ table.sql }} AS t SET {% for name in names %}
  {{ name | identifier }} = v.column{{ names | length + loop.index }}{{ "," if not loop.last }}
{% endfor %} FROM {{ held }} WHERE {{ same }}
{% else %}
DELETE FROM {{ table.sql }} WHERE ({{ table.key | map("identifier") | join(", ") }}) IN (
  SELECT {% for name in table.key %}column{{ names.index(name) + 1 }}{{ ", " if not loop.last }}{% endfor %} FROM {{ held }})
{% endif %}
{% endif %}
