{# A statement's table, first, and every table that a foreign key could carry the write on to. #}
WITH RECURSIVE cascading AS (
  -- A partition of a referring table repeats that table's constraint.
  SELECT k.* FROM pg_constraint k LEFT JOIN pg_constraint whole ON whole.oid = k.conparentid
  WHERE {{ "true" if s.verb == "delete" or s.sets else "false" }} AND k.contype = 'f' AND whole.confrelid IS DISTINCT FROM k.confrelid
    AND (k.confdeltype IN ('c', 'n', 'd') OR k.confupdtype IN ('c', 'n', 'd'))
), reached(oid) AS (
  SELECT {{ s.table.text | literal }}::regclass::oid
  UNION SELECT k.conrelid FROM reached JOIN cascading k ON k.confrelid = reached.oid
), tables AS (
  SELECT c.*, format('%I.%I', n.nspname, c.relname) AS sql,
    -- Changes that start with `file/` are taken for a project's files.
    replace(CASE WHEN pg_table_is_visible(c.oid) AND c.relname <> 'file' THEN '' ELSE n.nspname || '.' END || c.relname, '/', '%2F') AS name,
    ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid) UNION SELECT c.oid) AS parts
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = ANY (ARRAY(TABLE reached))
), columns AS (
  SELECT * FROM pg_attribute WHERE attrelid = ANY (ARRAY(TABLE reached)) AND attnum > 0 AND NOT attisdropped
)
SELECT c.name, c.sql, c.relkind IN ('r', 'p') AS is_table, c.relkind = 'p' AS is_partitioned,
  CASE
    WHEN c.relkind = 'v' THEN 'is a view'
    WHEN c.relkind NOT IN ('r', 'p') THEN 'is not an ordinary table'
    WHEN EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid) THEN 'has a rule that rewrites statements'
    WHEN c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid) THEN 'has tables that inherit from it'
    WHEN NOT has_table_privilege(c.oid, 'SELECT') THEN 'may not be read by this database user'
    -- A cascade ignores row security, and the policies of a write may not be those of a read.
    WHEN row_security_active(c.oid) AND (c.oid <> {{ s.table.text | literal }}::regclass
      OR EXISTS (SELECT FROM pg_policy WHERE polrelid = c.oid AND polcmd <> '*'))
      THEN 'has row security that may hide what the write does'
    WHEN NOT current_setting('track_counts')::bool THEN 'is in a database that has `track_counts` off'
  END AS unseen,
  ARRAY(SELECT each FROM unnest('{insert,update,delete}'::text[]) each WHERE has_table_privilege(c.oid, each)) AS allowed,
  (SELECT coalesce(json_object_agg(attname, format_type(atttypid, atttypmod) ORDER BY attnum), '{}')
   FROM columns WHERE attrelid = c.oid) AS types,
  (SELECT coalesce(json_object_agg(attname, CASE WHEN attidentity = '' AND attgenerated = ''
     THEN coalesce(pg_get_expr(adbin, adrelid), pg_get_expr(typdefaultbin, 0), 'NULL') END), '{}')
   FROM columns JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
   WHERE attrelid = c.oid) AS defaults,
  (SELECT coalesce(json_object_agg(attname, pg_get_expr(adbin, adrelid)), '{}')
   FROM columns JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
   WHERE attrelid = c.oid AND attgenerated <> '') AS generated,
  ARRAY(SELECT attname FROM columns WHERE attrelid = c.oid AND attidentity = 'a') AS identities,
  key,
  -- The columns that tell its rows apart, or that cascades follow.
  ARRAY(SELECT attname FROM columns WHERE attrelid = c.oid AND (attname = ANY (key)
    OR EXISTS (SELECT FROM cascading WHERE confrelid = c.oid AND attnum = ANY (confkey)))) AS linked,
  EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal) AS has_triggers,
  ARRAY(
    SELECT json_build_object('name', (SELECT relname FROM pg_class WHERE oid = indexrelid),
      'keys', ARRAY(SELECT pg_get_indexdef(indexrelid, n, false) FROM generate_series(1, indnkeyatts) n),
      'where', pg_get_expr(indpred, indrelid))
    FROM pg_index WHERE indrelid = c.oid AND indisunique
  ) AS uniques,
  ARRAY(
    SELECT json_build_object('table', child.name, 'delete', confdeltype, 'update', confupdtype, 'columns', (
      SELECT json_agg(json_build_object('own', own.attname, 'referred', referred.attname,
        'cleared', coalesce(nullif(to_jsonb(k) -> 'confdelsetcols', 'null') @> to_jsonb(own.attnum), true)))
      FROM unnest(conkey, confkey) pair(a, b), columns own, columns referred
      WHERE (own.attrelid, own.attnum, referred.attrelid, referred.attnum) = (conrelid, a, confrelid, b)))
    FROM cascading k JOIN tables child ON child.oid = conrelid WHERE confrelid = c.oid ORDER BY k.oid
  ) AS referrers,
  ARRAY(
    SELECT DISTINCT jsonb_build_object('name', tgname,
      'on', ARRAY(SELECT action FROM (VALUES (4, 'insert'), (8, 'delete'), (16, 'update')) e(bit, action)
        -- With UPDATE OF, it fires only if the statement or a cascade sets one of those columns.
        WHERE tgtype & bit > 0 AND (action <> 'update' OR cardinality(tgattr::int2[]) = 0 OR EXISTS (
          SELECT FROM pg_attribute a WHERE a.attrelid = tgrelid AND a.attnum = ANY (tgattr) AND (a.attgenerated <> ''
            OR {{ s.sets | list | literal }}::jsonb ? a.attname
            OR a.attname IN (SELECT attname FROM cascading, columns WHERE c.oid = ALL (ARRAY[conrelid, attrelid]) AND attnum = ANY (conkey)))))),
      -- The columns of its own row that it sets.
      'stamps', ARRAY(SELECT attname FROM columns WHERE attrelid = c.oid AND attname = ANY (CASE
        WHEN tgtype & 3 <> 3 THEN '{}'
        WHEN lanname = 'c' THEN ARRAY[split_part(encode(tgargs, 'escape'), chr(92), 1)]
        ELSE ARRAY(
          SELECT coalesce(found[1], lower(found[2])) FROM regexp_matches(code,
            '(?:;|[[:<:]](?:begin|then|else|loop|into|strict))[[:space:]]*new[.](?:"([^"]+)"|([[:alnum:]_$]+))', 'gi') found)
      END)),
      -- Whether it may do more than that. If this misses a write, the write's own check does not.
      'writes', CASE
        WHEN lanname = 'plpgsql' THEN
          code ~* '[[:<:]](insert|update|delete|merge|truncate|execute|call|copy|notify|create|alter|drop|refresh)[[:>:]]'
          OR tgtype & 3 = 3 AND code ~* '[[:<:]](return[[:space:]]+null|new[[:space:]]*:=)'
          OR tgtype & 19 = 19 AND tgtype & 8 = 0 AND code ~* '[[:<:]]return[[:space:]]+old'
          OR EXISTS (
            SELECT FROM regexp_matches(lower(code), '([[:alnum:]_]+)"?[[:space:]]*[(]', 'g') called
            JOIN pg_proc f ON f.proname = called[1]::name
            WHERE f.provolatile = 'v' AND f.proname !~ '^(clock_timestamp|timeofday|random|gen_|uuid|nextval)')
        ELSE p.proname NOT IN ('moddatetime', 'tsvector_update_trigger')
      END)
    FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid JOIN pg_language l ON l.oid = prolang,
      regexp_replace(prosrc, concat('--[^', chr(10), ']*|/[*]([^*]|[*]+[^*/])*[*]+/|''[^'']*'''), ' ', 'g') code
    WHERE tgrelid = ANY (c.parts) AND NOT tgisinternal AND tgenabled IN ('O', 'A')
  ) AS triggers
FROM tables c, coalesce((
  -- The primary key, or else unique columns that are never null.
  SELECT array_agg(attname ORDER BY n) FROM pg_index i, unnest(indkey) WITH ORDINALITY k(number, n)
  LEFT JOIN columns ON (attrelid, attnum) = (c.oid, number)
  WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL AND n <= indnkeyatts
  GROUP BY indexrelid, indisprimary HAVING every(attnotnull IS TRUE) ORDER BY indisprimary DESC, indexrelid LIMIT 1
), '{}') key
ORDER BY c.oid <> {{ s.table.text | literal }}::regclass, c.name
