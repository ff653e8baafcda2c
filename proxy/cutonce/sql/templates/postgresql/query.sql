{# Any query, unable to write or to take long. Its rows come as one JSON text, which no server reformats. #}
{% import "postgresql/macros.sql" as m %}
{{ m.begin(database.seconds) }}
SELECT coalesce(json_agg(found), '[]')::text AS answer FROM (
{{ select }}
) found
