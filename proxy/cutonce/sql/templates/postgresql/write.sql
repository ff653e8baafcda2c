{# Runs a statement, and fails, which rolls it back, unless it makes just the changes that are expected.
   Those of an undo are given. Those of an agent's statement are found again, and must have the digest that was shown. #}
{% import "postgresql/macros.sql" as m %}
{% set counters = "SELECT oid, pg_stat_get_xact_tuples_inserted(oid) AS added, pg_stat_get_xact_tuples_updated(oid) AS updated,
      pg_stat_get_xact_tuples_deleted(oid) AS deleted FROM pg_class WHERE relkind = 'r' AND oid >= 16384" %}
{% set advice = "" if "changes" in given else " To run it unchecked and with no undo, put it between BEGIN and COMMIT." %}
{{ m.begin() }}
{% include "postgresql/variables.sql" %}

  earlier jsonb;
  returned jsonb[];
  own jsonb[];
  stored jsonb[];
  unknown text[];
  written jsonb := '{}';
BEGIN
{% if "changes" in given %}
  changes := ARRAY(SELECT jsonb_array_elements(given -> 'changes'));
  FOR name IN SELECT jsonb_object_keys(tables) LOOP
    own := ARRAY(SELECT hit -> 'old' FROM unnest(changes) hit WHERE hit ->> 'table' = name AND hit -> 'old' <> 'null');
    EXECUTE 'SELECT ARRAY(' || (tables -> name ->> 'byKey') || ')' INTO stored USING own;
    IF EXISTS (SELECT unnest(own) EXCEPT SELECT unnest(stored)) THEN
      RAISE 'Nothing was written, as rows of % have just changed.', name;
    END IF;
  END LOOP;
{% else %}
{% include "postgresql/find.sql" %}

  IF digest <> given ->> 'digest' THEN
    RAISE 'Nothing was written, as the rows are no longer those that were shown.';
  END IF;
{% endif %}

  SELECT jsonb_object_agg(oid, ARRAY[added, updated, deleted]) INTO earlier FROM ({{ counters }}) c WHERE added + updated + deleted > 0;
{% if "changes" in given %}
  -- Rows go back in the order given, as after `SET position = position - 1` no other keeps a column unique.
  SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL enable_seqscan = off;
  EXECUTE given ->> 'writing' USING changes;
  SET LOCAL enable_hashjoin = on; SET LOCAL enable_mergejoin = on; SET LOCAL enable_seqscan = on;
{% else %}
  EXECUTE given ->> 'writing' INTO returned;
  -- Rows with no key cannot be read back, so only their number shows that a trigger has skipped some.
  IF tables -> (given ->> 'target') ->> 'byKey' IS NULL AND coalesce(cardinality(returned), 0) < selected THEN
    RAISE 'Nothing was written, as a trigger skips rows that were shown.{{ advice }}';
  END IF;
{% endif %}
  SET CONSTRAINTS ALL IMMEDIATE;  -- A deferred trigger would otherwise run after these checks.

  -- The server counts the rows that this transaction writes in each table, whatever writes them.
  -- A row that moves to another partition counts as deleted and added.
  SELECT coalesce(actual.t, expected.t) INTO name FROM (
    SELECT coalesce(part.t, oid::regclass::text) AS t, sum(a - d) AS growth, sum(u + d) AS touched
    FROM ({{ counters }}) c
    LEFT JOIN (SELECT key AS t, relid::oid AS oid FROM jsonb_each(tables), to_regclass(value ->> 'sql') whole,
      LATERAL (SELECT relid FROM pg_partition_tree(whole) UNION SELECT whole) tree) part USING (oid),
    LATERAL (SELECT added - coalesce((earlier -> oid::text ->> 0)::bigint, 0), updated - coalesce((earlier -> oid::text ->> 1)::bigint, 0),
      deleted - coalesce((earlier -> oid::text ->> 2)::bigint, 0)) since(a, u, d)
    WHERE added + updated + deleted > 0 GROUP BY 1
  ) actual FULL JOIN (
    SELECT hit ->> 'table' AS t, sum((hit -> 'old' = 'null')::int - (hit -> 'new' = 'null')::int) AS growth,
      sum((hit -> 'old' <> 'null')::int) AS touched FROM unnest(changes) hit GROUP BY 1
  ) expected USING (t)
  WHERE coalesce(actual.growth, 0) <> coalesce(expected.growth, 0)
    OR coalesce(actual.touched, 0) - coalesce(expected.touched, 0) NOT BETWEEN 0 AND repeats;
  IF name IS NOT NULL AND (given -> 'exact')::bool THEN
    RAISE 'Nothing was written, as other rows of % would have changed than were shown.{{ advice }}', name;
  END IF;

  FOR name, item IN SELECT * FROM jsonb_each(tables) WHERE value ->> 'byKey' IS NOT NULL LOOP
    own := ARRAY(SELECT hit FROM unnest(changes) hit WHERE hit ->> 'table' = name);
    EXECUTE 'SELECT ARRAY(' || (item ->> 'byKey') || ')' INTO stored USING ARRAY(
      SELECT (hit -> 'old') || coalesce(nullif(hit -> 'new', 'null'), '{}') FROM unnest(own) hit WHERE hit -> 'old' <> 'null'
      UNION ALL SELECT one -> 'cutonce_key' FROM unnest(returned) one WHERE name = given ->> 'target'
      UNION ALL SELECT hit -> 'new' FROM unnest(own) hit WHERE given ? 'changes' AND hit -> 'old' = 'null');
    written := written || jsonb_build_object(name, stored);
    unknown := ARRAY(SELECT jsonb_array_elements_text(item -> 'unknown')
      UNION SELECT key FROM unnest(own) hit, jsonb_each(nullif(hit -> 'new', 'null')) WHERE value = 'true');
    IF (given -> 'exact')::bool AND EXISTS (
      SELECT (coalesce(nullif(hit -> 'old', 'null'), '{}') || (hit -> 'new')) - unknown FROM unnest(own) hit WHERE hit -> 'new' <> 'null'
      EXCEPT ALL SELECT one - unknown FROM unnest(stored) one
    ) THEN
      RAISE 'Nothing was written, as rows of % would have got other values than were shown.{{ advice }}', name;
    END IF;
  END LOOP;
  PERFORM set_config('cutonce.answer', json_build_object('written', written,
    'returned', ARRAY(SELECT one - 'cutonce_key' FROM unnest(returned) one WHERE one - 'cutonce_key' <> '{}'))::text, true);
END $block$;
SELECT current_setting('cutonce.answer') AS answer
