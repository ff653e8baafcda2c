{# A cell is a value as an SQL literal. `quote` alone would cut text at a NUL, and write an infinity as a name.
   SQLite reads the tiniest decimals back inexactly, so those are scaled by a power of two. #}
{% macro cell(x) -%}
{% set scale = ["4611686018427387904"] * 3 %}
{% set scaled = ([x] + scale) | join(" * ") %}
CASE WHEN typeof({{ x }}) = 'null' THEN NULL {# In RETURNING, some versions get IS NULL wrong. +#}
  WHEN typeof({{ x }}) = 'text' AND instr({{ x }}, char(0)) THEN 'CAST(' || quote(CAST({{ x }} AS BLOB)) || ' AS TEXT)'
  WHEN typeof({{ x }}) <> 'real' OR CAST(quote({{ x }}) AS REAL) = {{ x }} THEN quote({{ x }})
  WHEN abs({{ x }}) = 9e999 THEN iif({{ x }} > 0, '9e999', '-9e999')
  WHEN CAST(quote({{ scaled }}) AS REAL) / {{ scale | join(" / ") }} = {{ x }}
    THEN '(' || quote({{ scaled }}) || ' / {{ scale | join(" / ") }})'
  ELSE {{ fail("a number has no exact text") }} END
{%- endmacro %}

{# A whole row, as a JSON list of cells. #}
{% macro row(table, prefix="") -%}
json_array({% for name in table.types %}{{ cell(prefix ~ name | identifier) }}{{ ", " if not loop.last }}{% endfor %})
{%- endmacro %}

{# What a column of this affinity stores when it is given a value. #}
{% macro stored(value, affinity) -%}
(SELECT CASE
{% if affinity == "TEXT" %}
  WHEN typeof(cutonce_v) IN ('integer', 'real') THEN CAST(cutonce_v AS TEXT)
{% elif affinity == "REAL" %}
  WHEN CAST(cutonce_v AS NUMERIC) = cutonce_v THEN CAST(cutonce_v AS REAL)
{% elif affinity == "NUMERIC" %}
  WHEN CAST(cutonce_v AS NUMERIC) = cutonce_v THEN iif(
    CAST(cutonce_v AS NUMERIC) = CAST(CAST(cutonce_v AS NUMERIC) AS INTEGER) AND abs(CAST(cutonce_v AS REAL)) < 9223372036854775807,
    CAST(CAST(cutonce_v AS NUMERIC) AS INTEGER), CAST(cutonce_v AS NUMERIC))
{% endif %}
  WHEN 1 THEN cutonce_v END FROM (SELECT +({{ value }}) AS cutonce_v))
{%- endmacro %}

{% macro cell_of(value) -%}
(SELECT {{ cell("cutonce_c") }} FROM (SELECT {{ value }} AS cutonce_c))
{%- endmacro %}

{# Only a trigger may use RAISE. The error for a bad JSON path also ends the statement, and quotes the text. #}
{% macro fail(message) -%}
json_extract('{}', {{ ("cutonce: " ~ message) | literal("sqlite") }})
{%- endmacro %}

{# Lists of rows side by side, as a table whose columns are `column1` and so on.
   The plus keeps a CAST in the first row from giving its affinity to the whole column. #}
{% macro listed(sides, names) -%}
(VALUES {% for _ in sides[0] %}{% set n = loop.index0 %}
({% for rows in sides %}{{ "," if not loop.first }}{% for name in names %}{{ "," if not loop.first }}+{{ rows[n][name] or "NULL" }}{% endfor %}{% endfor %}){{ "," if not loop.last }}
{% endfor %})
{%- endmacro %}
