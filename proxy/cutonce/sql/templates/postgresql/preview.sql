{# Finds the rows that a statement would write. EXPLAIN runs nothing, and fails for a statement that could not run. #}
{% import "postgresql/macros.sql" as m %}
{% set given = {"statement": s.text.text} %}
{% include "postgresql/given.sql" %}
{{ m.begin(database.seconds) }}
{% include "postgresql/variables.sql" %}

  problem text;
BEGIN
  FOR name IN EXECUTE 'EXPLAIN ' || (given ->> 'statement') LOOP END LOOP;
  BEGIN
    IF given ->> 'selected' IS NOT NULL THEN
{% include "postgresql/find.sql" %}

    END IF;
  EXCEPTION WHEN query_canceled OR OTHERS THEN
    problem := SQLERRM;
    changes := NULL;
    counts := '{}';
  END;
  PERFORM set_config('cutonce.answer',
    json_build_object('changes', changes, 'counts', counts, 'digest', digest, 'problem', problem)::text, true);
END $block$;
SELECT current_setting('cutonce.answer') AS answer
