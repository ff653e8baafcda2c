{# An agent's statement inside `write.sql`. It gives the key of each row that it writes, beside what it returns itself. #}
{% import "postgresql/macros.sql" as m %}
{% set writing %}
WITH cutonce_written AS (
{{ s.text }}
RETURNING {{ s.returning ~ ", " if s.returning }}{{ m.cells(s.alias, catalog[target].key) }} AS cutonce_key
) SELECT array_agg(to_jsonb(cutonce_written)) FROM cutonce_written
{% endset %}
{% set given = {"writing": writing, "digest": digest, "exact": exact} %}
{% include "postgresql/given.sql" %}
{% include "postgresql/write.sql" %}
