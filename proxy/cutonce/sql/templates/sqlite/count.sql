{# How many rows a statement selects. It names each column that is written, so that the database refuses a wrong one. #}
SELECT count(*) AS "rows" FROM ({{ s.ctes }} SELECT (SELECT 1
  {% for name in [] + s.columns + s.sets | list %} + length(cutonce.{{ name | identifier }}){% endfor %}
  FROM main.{{ name | identifier }} AS cutonce WHERE 0)
{% if s.verb != "insert" %}
  FROM main.{{ name | identifier }} AS {{ s.alias }}{{ ", " ~ s.joined if s.joined }} WHERE ({{ s.where or 1 }})
{% elif s.values != [[]] %}
  FROM ({{ s.source }})
{% endif %}
)
