{# Finds the rows that a statement would write. EXPLAIN runs nothing, and fails for a statement that could not run. #}
{% import "postgresql/macros.sql" as m %}
{% set given = {"statement": s.text.text} %}
{% include "postgresql/given.sql" %}
{{ m.begin(database.seconds) }}
{% include "postgresql/variables.sql" %}

  problem text;
  own jsonb;
  total bigint;
BEGIN
  FOR name IN EXECUTE 'EXPLAIN ' || (given ->> 'statement') LOOP END LOOP;
  BEGIN
    -- Counting is far quicker than gathering, so a large write has its own count even if the rest takes too long.
    IF given ->> 'selected' IS NOT NULL THEN
      EXECUTE $count$
        SELECT jsonb_object_agg(action, n), sum(n), sum(keys) FROM (
          SELECT count(*) AS n, sum(hashtext(old::text)) AS keys,
            CASE WHEN old IS NULL THEN 'create' ELSE '{{ "delete" if s.verb == "delete" else "update" }}' END AS action
          FROM ($count$ || (given ->> 'selected') || ') hit GROUP BY 3) counted' INTO own, total, digest;
    END IF;
{% set referred = catalog[target].referrers | sum("columns", []) | map(attribute="referred") | list %}
    IF total > (given ->> 'maxRows')::int
      AND {{ "false" if referred and s.verb == "delete" or referred | select("in", s.sets) | list else "true" }} THEN
      counts := jsonb_build_object(given ->> 'target', own);
    ELSIF given ->> 'selected' IS NOT NULL THEN
{% include "postgresql/find.sql" %}

    END IF;
    IF given ->> 'selected' IS NULL THEN
      problem := 'it picks rows by chance or by their locks, or has a WITH or a function that may write';
    ELSIF changes IS NULL THEN
      problem := 'it changes more than {{ "{:,} rows or {:,} bytes".format(database.max_rows, database.max_bytes) }}';
    END IF;
  EXCEPTION WHEN query_canceled OR OTHERS THEN
    -- What follows a colon may be a row's value.
    problem := 'its rows could not be read: ' || split_part(SQLERRM, ': "', 1) || CASE WHEN own IS NULL THEN '' ELSE ', so no cascade is counted' END;
    changes := NULL;
    counts := jsonb_strip_nulls(jsonb_build_object(given ->> 'target', own));
  END;
  PERFORM set_config('cutonce.answer',
    json_build_object('changes', changes, 'counts', counts, 'digest', digest, 'problem', problem)::text, true);
END $block$;
SELECT current_setting('cutonce.answer') AS answer
