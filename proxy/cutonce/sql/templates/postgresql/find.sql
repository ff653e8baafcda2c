{# Part of a block. Sets `counts` and `digest` and, within the caps, `changes`: maps of `table`, `old` and `new`. #}
DECLARE
  wave jsonb[];
  waves jsonb[] := ARRAY[jsonb_build_object('table', given -> 'target', 'query', given -> 'selected')];
  bounds int[] := '{1, 0}';  -- For each wave, the part of `hits` that it starts from.
  hits jsonb[] := '{}';
  turn int := 0;
BEGIN
  WHILE turn < cardinality(waves) LOOP
    turn := turn + 1;
    name := waves[turn] ->> 'table';
    EXECUTE 'SELECT array_agg(to_jsonb(hit) || $2) FROM (' || (waves[turn] ->> 'query') || ') hit' INTO wave
      USING hits[bounds[2 * turn - 1]:bounds[2 * turn]], jsonb_build_object('table', name);
    IF counts ? name THEN  -- Keys may refer in a circle.
      wave := ARRAY(SELECT unnest(wave) EXCEPT SELECT unnest(hits));
    END IF;
    selected := coalesce(selected, cardinality(wave), 0);
    CONTINUE WHEN coalesce(cardinality(wave), 0) = 0;
    counts := counts || jsonb_build_object(name, '{}'::jsonb);
    FOR item IN SELECT jsonb_array_elements(tables -> name -> 'referring') LOOP
      waves := waves || item;
      bounds := bounds || ARRAY[cardinality(hits) + 1, cardinality(hits) + cardinality(wave)];
    END LOOP;
    hits := hits || wave;
  END LOOP;

  -- Several keys may lead to one row. A deletion wins, and updates add up.
  SELECT coalesce(array_agg(CASE WHEN cardinality(same) = 1 THEN same[1] ELSE same[1] || jsonb_build_object('new',
      CASE WHEN NOT deleted THEN (SELECT jsonb_object_agg(key, value) FROM unnest(same) hit, jsonb_each(hit -> 'new')) END)
    END), '{}'), cardinality(hits) - count(*) INTO hits, repeats
  FROM (SELECT array_agg(hit) AS same, bool_or(hit -> 'new' = 'null') AS deleted FROM unnest(hits) hit GROUP BY hit ->> 'place') grouped;

  SELECT coalesce(jsonb_object_agg(t, actions), '{}') INTO counts FROM (
    SELECT t, jsonb_object_agg(action, n) AS actions FROM (
      SELECT hit ->> 'table' AS t, count(*) AS n,
        CASE WHEN hit -> 'old' = 'null' THEN 'create' WHEN hit -> 'new' = 'null' THEN 'delete' ELSE 'update' END AS action
      FROM unnest(hits) hit GROUP BY 1, 3) by_action GROUP BY t) by_table;

  IF cardinality(hits) <= (given ->> 'maxRows')::int AND NOT EXISTS (
    SELECT FROM jsonb_object_keys(counts) t WHERE tables -> t -> 'unseen' <> 'null'
  ) THEN
    changes := ARRAY(SELECT hit - 'place' FROM unnest(hits) hit WHERE hit -> 'old' = 'null');
    FOR name IN SELECT jsonb_object_keys(counts) LOOP
      wave := ARRAY(SELECT hit FROM unnest(hits) hit WHERE hit ->> 'table' = name AND hit -> 'old' <> 'null');
      EXECUTE 'SELECT array_agg(hit - ''place'' || jsonb_build_object(''old'', cells) ORDER BY tid) FROM unnest($2) hit JOIN ('
        || (tables -> name ->> 'byPlace') || ') whole ON place = hit ->> ''place''' INTO wave
        USING ARRAY(SELECT substring(hit ->> 'place' FROM '[(].*')::tid FROM unnest(wave) hit), wave;
      changes := changes || wave;
    END LOOP;
  END IF;
  SELECT encode(sha256(coalesce(string_agg(sha256(convert_to(line, 'UTF8')), '' ORDER BY line COLLATE "C"), '')), 'hex'),
    CASE WHEN coalesce(sum(octet_length(line)), 0) <= (given ->> 'maxBytes')::bigint THEN changes END INTO digest, changes
  FROM (SELECT (hit - 'place')::text AS line FROM unnest(coalesce(changes, hits)) hit) lines;
END;
