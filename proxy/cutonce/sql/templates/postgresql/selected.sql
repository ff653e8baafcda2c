{# The rows that a statement itself writes: each one's `place`, its `old` cells that matter so far, and its `new` ones.
   A new cell is `true` if only the write will tell. #}
{% import "postgresql/macros.sql" as m %}
{% macro assigned() -%}
jsonb_object(ARRAY[{{ sets | map("literal") | join(", ") }}]::text[], ARRAY[
  {%- for name, value in sets.items() %}{{ m.cell("(" ~ (value or "NULL") ~ ")::" ~ table.types[name]) if value else "NULL" }}{{ ", " if not loop.last }}{% endfor %}]::text[])
  || {{ unknown(sets) }}
{%- endmacro %}
{% macro unknown(values) -%}
{{ dict.fromkeys(values.items() | rejectattr(1) | map("first"), true) | literal }}::jsonb
{%- endmacro %}
{% macro typed(values) -%}
{% for name, value in values.items() %}({{ value or "NULL" }})::{{ table.types[name] }}, {% endfor %}{{ unknown(values) }}
{%- endmacro %}
{# The unique indexes by which an upsert finds a row. #}
{% if s.conflict is none %}
{% set arbiters = [] %}
{% elif conflict and conflict["keys"] %}
{% set arbiters = [{"keys": conflict["keys"].items(), "where": conflict.where}] %}
{% else %}
{% set arbiters = table.uniques | selectattr("name", "eq", conflict.name.name) | list if conflict else table.uniques %}
{% endif %}
{# An alias, even its own name, would hide `schema.table.column`. #}
{% set named = s.table if s.table.items(".")[-1] == s.alias else s.table ~ " AS " ~ s.alias %}
{% set place = m.place(s.alias) if table.is_table else "(row_number() OVER ())::text" %}
{{ s.ctes }}
{% if s.verb != "insert" %}
SELECT {{ "DISTINCT ON (1)" if s.joined }} {{ place }} AS place, {{ m.cells(s.alias, table.linked) }} AS old,
  {{ assigned() if s.verb == "update" else "NULL::jsonb" }} AS new
FROM {{ s.only }} {{ named }}{{ ", " ~ s.joined if s.joined }}
WHERE {{ s.where or "true" }}
{% else %}
{% set proposed %}{{ m.cells("excluded", table.types) }} || excluded.cutonce_unknown{% endset %}
{% set source %}
(
{% if s.values %}
  VALUES {% for row in inserted %}({{ typed(row) }}){{ ", " if not loop.last }}{% endfor %}
{% else %}
  SELECT {{ typed(inserted[0]) }} FROM ({{ query }}) cutonce_source({{ listed | map("identifier") | join(", ") }})
{% endif %}
) excluded({{ table.types | map("identifier") | join(", ") }}, cutonce_unknown)
{% endset %}
{% if not arbiters %}
SELECT 'new ' || row_number() OVER () AS place, NULL::jsonb AS old, {{ proposed }} AS new FROM {{ source }}
{% else %}
SELECT coalesce(clash.place, 'new ' || row_number() OVER ()) AS place, clash.old, coalesce(clash.new, {{ proposed }}) AS new
FROM (
  -- A row also conflicts with an earlier one of the same statement.
  SELECT *, false
  {% for index in arbiters %}
    OR ROW({{ index["keys"] | join(", ") }}) IS NOT NULL AND ({{ index.where or "true" }})
      AND row_number() OVER (PARTITION BY {{ index["keys"] | join(", ") }}, ({{ index.where or "true" }})::bool ORDER BY cutonce_number) > 1
  {% endfor %} AS cutonce_repeated
  FROM (SELECT *, row_number() OVER () AS cutonce_number FROM {{ source }}) excluded
) excluded LEFT JOIN LATERAL (
  SELECT {{ place }} AS place, {{ m.cells(s.alias, table.linked) }} AS old, {{ assigned() }} AS new,
    ({{ (s.where or "true") if sets else "false" }}) AS wanted
  FROM {{ named }} WHERE false
  {% for index in arbiters %}
    OR ({{ index.where or "true" }})
    {% for key in index["keys"] %}
      AND ({{ key }}) = (SELECT {{ key }} FROM (SELECT excluded.*) proposed WHERE {{ index.where or "true" }})
    {% endfor %}
  {% endfor %}
) clash ON true
WHERE clash.wanted OR clash.place IS NULL AND cutonce_repeated IS NOT TRUE
{% endif %}
{% endif %}
