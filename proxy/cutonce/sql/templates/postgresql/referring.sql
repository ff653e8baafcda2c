{# The rows that one foreign key carries a list of deleted rows, or of updated ones, on to. As in `selected.sql`. #}
{% import "postgresql/macros.sql" as m %}
SELECT {{ m.place("t") }} AS place, {{ m.cells("t", child.linked) }} AS old,
{% if (action, key[action]) == ("delete", "c") %}
  NULL::jsonb
{% else %}
  jsonb_build_object(
  {% for pair in key.columns if action == "update" or pair.cleared %}
    {{ pair.own | literal }},
    {{ {"c": "((given.hit -> 'old') || (given.hit -> 'new')) -> " ~ pair.referred | literal, "n": "NULL", "d": "true"}[key[action]] }}{{ "," if not loop.last }}
  {% endfor %})
{% endif %} AS new
FROM unnest($1) given(hit) JOIN {{ "ONLY" if not child.is_partitioned }} {{ child.sql }} t ON true
{% for pair in key.columns %}
  AND t.{{ pair.own | identifier }} = {{ m.value("given.hit -> 'old'", parent, pair.referred) }}
{% endfor %}
{% if action == "delete" %}
WHERE given.hit -> 'new' = 'null'
{% else %}
WHERE given.hit -> 'new' <> 'null' AND (false
  {% for pair in key.columns %}
  OR given.hit -> 'new' -> {{ pair.referred | literal }} <> given.hit -> 'old' -> {{ pair.referred | literal }}
  {% endfor %})
{% endif %}
