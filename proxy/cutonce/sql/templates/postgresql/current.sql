{# The whole rows that have these keys. #}
{% set keys = "ARRAY(SELECT jsonb_array_elements(" ~ keys | literal ~ "))" %}
{% include "postgresql/by_key.sql" %}
