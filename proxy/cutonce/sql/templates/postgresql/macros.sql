{# Starts a transaction in which every query sees the same rows, and every value prints in a form that reads back. #}
{% macro begin(seconds=none) %}
SET TRANSACTION ISOLATION LEVEL REPEATABLE READ{{ ", READ ONLY" if seconds }};
{% if seconds %}
SET LOCAL statement_timeout = {{ [(seconds * 1000) | int, 1] | max }};
{% endif %}
SET LOCAL jit = off; SET LOCAL extra_float_digits = 3; SET LOCAL DateStyle = 'ISO';
{% endmacro %}

{# A value as its type prints it, which a cast to text does not always give. A row of nulls is not null. #}
{% macro cell(value) -%}
CASE WHEN num_nulls({{ value }}) = 0 THEN concat({{ value }}) END
{%- endmacro %}

{# A map from column to cell. #}
{% macro cells(alias, columns) -%}
jsonb_object(ARRAY[{{ columns | map("literal") | join(", ") }}]::text[], ARRAY[
  {%- for name in columns %}{{ cell(alias ~ "." ~ name | identifier) }}{{ ", " if not loop.last }}{% endfor %}]::text[])
{%- endmacro %}

{# The reverse: one column's value, from such a map. #}
{% macro value(map, table, name) -%}
({{ map }} ->> {{ name | literal }})::{{ table.types[name] }}
{%- endmacro %}

{% macro has_key(alias, map, table) -%}
{% for name in table.key %}{{ alias }}.{{ name | identifier }} = {{ value(map, table, name) }}{{ " AND " if not loop.last }}{% endfor %}
{%- endmacro %}

{# Where a row is stored. It tells rows apart within one transaction, whether or not they have a key. #}
{% macro place(alias) -%}
concat({{ alias }}.tableoid, {{ alias }}.ctid)
{%- endmacro %}
