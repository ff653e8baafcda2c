{# What a change to a PostgreSQL schema would lose. It reads the catalog and counts rows. #}
WITH RECURSIVE named AS (
  SELECT kind, name, part, coalesce(alone, '') <> '' AS alone, cascades <> '' AS cascades,
    CASE WHEN type ~ '^[[:alnum:] ]+([(][0-9, ]+[)][[:alnum:] ]*)?([[][]])?$' AND type !~* '[[:<:]](using|collate)[[:>:]]'
      THEN type END AS type,
    CASE kind
      WHEN 'schema' THEN 'pg_namespace' WHEN 'type' THEN 'pg_type' WHEN 'domain' THEN 'pg_type'
      WHEN 'redefine' THEN 'pg_type' WHEN 'trigger' THEN 'pg_trigger' WHEN 'policy' THEN 'pg_policy' WHEN 'rule' THEN 'pg_rewrite'
      WHEN 'function' THEN 'pg_proc' WHEN 'procedure' THEN 'pg_proc' WHEN 'extension' THEN 'pg_extension'
      WHEN 'constraint' THEN 'pg_constraint' ELSE 'pg_class' END::regclass::oid AS class,
    CASE
      WHEN kind = 'schema' THEN to_regnamespace(name)::oid
      WHEN kind IN ('type', 'domain', 'redefine') THEN to_regtype(name)::oid
      WHEN kind = 'trigger' THEN
        (SELECT oid FROM pg_trigger WHERE tgrelid = to_regclass(name) AND tgname = (parse_ident(part))[1]::name)
      WHEN kind = 'policy' THEN
        (SELECT oid FROM pg_policy WHERE polrelid = to_regclass(name) AND polname = (parse_ident(part))[1]::name)
      WHEN kind = 'rule' THEN
        (SELECT oid FROM pg_rewrite WHERE ev_class = to_regclass(name) AND rulename = (parse_ident(part))[1]::name)
      WHEN kind IN ('function', 'procedure') THEN
        CASE WHEN name LIKE '%)' THEN to_regprocedure(name)::oid ELSE to_regproc(name)::oid END
      WHEN kind = 'extension' THEN (SELECT oid FROM pg_extension WHERE extname = (parse_ident(name))[1]::name)
      WHEN kind = 'constraint' THEN
        (SELECT oid FROM pg_constraint WHERE conrelid = to_regclass(name) AND conname = (parse_ident(part))[1]::name)
      ELSE to_regclass(name)::oid END AS id,
    CASE WHEN kind IN ('column', 'retype') THEN (
      SELECT attnum::int FROM pg_attribute WHERE attrelid = to_regclass(name) AND attname = (parse_ident(part))[1]::name
    ) ELSE 0 END AS sub
  FROM json_to_recordset({{ targets | literal }}::json) AS t(kind text, name text, part text, type text, alone text, cascades text)
  LIMIT {{ targets | length }} {# The planner would expect 100, and spend half a second on compiling. +#}
), lost(class, id, sub, kind, type, alone, cascades) AS (
  SELECT class, id, sub, kind, type, alone, cascades FROM named WHERE id IS NOT NULL AND sub IS NOT NULL
  UNION
  SELECT next.class, next.id, next.sub, kind, type, false, cascades FROM lost, LATERAL (
    SELECT classid, objid, objsubid FROM pg_depend
    WHERE kind NOT IN ('truncate', 'retype') AND refclassid = lost.class AND refobjid = lost.id
      AND lost.sub IN (0, refobjsubid)
      {# A changed type drops nothing. It reaches the columns that hold it, in an array or a domain too. +#}
      AND (kind <> 'redefine' OR lost.sub = 0 AND (objsubid > 0 OR classid = 'pg_type'::regclass))
    UNION ALL  {# A view goes with its rule, and a generated column with its expression. +#}
    SELECT refclassid, refobjid, refobjsubid FROM pg_depend
    WHERE classid = lost.class AND objid = lost.id AND deptype = 'i'
      AND classid IN ('pg_rewrite'::regclass, 'pg_attrdef'::regclass)
    UNION ALL
    SELECT lost.class, conrelid, 0 FROM pg_constraint
    WHERE kind = 'truncate' AND cascades AND contype = 'f' AND confrelid = lost.id
    UNION ALL
    SELECT lost.class, inhrelid, 0 FROM pg_inherits WHERE kind = 'truncate' AND NOT alone AND inhparent = lost.id
    UNION ALL  {# A child table keeps a column that it also declares itself. +#}
    SELECT lost.class, inhrelid, child.attnum FROM pg_inherits
    JOIN pg_attribute parent ON parent.attrelid = inhparent AND parent.attnum = lost.sub
    JOIN pg_attribute child ON child.attrelid = inhrelid AND child.attname = parent.attname
    WHERE lost.class = 'pg_class'::regclass AND lost.sub > 0 AND NOT alone AND inhparent = lost.id
      AND (kind = 'retype' OR NOT child.attislocal AND child.attinhcount = 1)
  ) AS next(class, id, sub)
), whole AS (
  SELECT DISTINCT id FROM lost WHERE class = 'pg_class'::regclass AND sub = 0
), stored AS (
  SELECT DISTINCT c.oid, c.reltuples,
    coalesce(pg_partition_root(c.oid), c.oid)::regclass::text || coalesce('.' || quote_ident(attname), '') AS name,
    CASE WHEN sub = 0 THEN 'rowsLost' WHEN kind NOT IN ('retype', 'redefine') THEN 'valuesLost'
      WHEN comparable THEN 'valuesChanged' ELSE 'valuesRewritten' END AS heading,
    CASE WHEN sub = 0 THEN 'true'
      WHEN comparable THEN format('%1$I::%2$s::%3$s::text <> %1$I::text', attname, type, format_type(atttypid, atttypmod))
      ELSE format('num_nonnulls(%I) = 1', attname) END AS test,
    has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')
      AND NOT row_security_active(c.oid) AS readable
  FROM lost JOIN pg_class c ON class = 'pg_class'::regclass AND c.oid = id AND relkind IN ('r', 'm') AND relispopulated
  LEFT JOIN pg_attribute ON attrelid = id AND attnum = sub,
  {# A cast to or from a type that is not built in could run anyone's code. +#}
  LATERAL (SELECT count(*) FILTER (WHERE typnamespace = 'pg_catalog'::regnamespace) = 2 AS comparable
    FROM unnest(ARRAY[to_regtype(type)::oid, atttypid]) AS used JOIN pg_type ON pg_type.oid = used) AS casts
  WHERE sub = 0 OR id NOT IN (TABLE whole)
), counted AS (
  {# A big table is not scanned, and the count that a role cannot see in full is not given. +#}
  SELECT heading, name, CASE
      WHEN NOT bool_and(readable) THEN to_json('unknown: this role cannot read every row'::text)
      WHEN sum(reltuples) > 1e6 THEN to_json(
        CASE heading WHEN 'rowsLost' THEN 'about ' ELSE 'up to about ' END || sum(greatest(reltuples, 0)::bigint))
      ELSE (SELECT to_json(sum((xpath('//n/text()', query_to_xml(query, false, true, '')))[1]::text::bigint))
        FROM unnest(array_agg(format('SELECT count(*) AS n FROM ONLY %s WHERE %s', oid::regclass, test))) AS query)
    END AS n
  FROM stored GROUP BY heading, name
), dependants AS (
  {# Left out: what the statement names, and what is only a part of another thing that goes. +#}
  SELECT DISTINCT pg_describe_object(class, id, sub) AS name FROM lost
  WHERE kind NOT IN ('truncate', 'retype', 'redefine') AND (sub = 0 OR id NOT IN (TABLE whole))
    AND NOT EXISTS (SELECT FROM named WHERE (named.class, named.id, named.sub) = (lost.class, lost.id, lost.sub))
    AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, objsubid) = (class, id, sub) AND (
      deptype IN ('i', 'e', 'P') OR deptype = 'a' AND refclassid = 'pg_class'::regclass AND refobjid IN (TABLE whole)))
)
SELECT coalesce(json_object_agg(heading, found ORDER BY heading), '{}') AS losses FROM (
  SELECT heading, json_object_agg(name, n ORDER BY name) AS found FROM counted GROUP BY heading
  UNION ALL SELECT 'dependants', json_agg(name ORDER BY name) FROM dependants
  UNION ALL SELECT 'definitionsLost', json_agg(CASE kind
      WHEN 'trigger' THEN pg_get_triggerdef(id, true) WHEN 'rule' THEN pg_get_ruledef(id, true)
      ELSE (SELECT concat(pg_describe_object(class, id, 0), ' USING ' || pg_get_expr(polqual, polrelid),
        ' WITH CHECK ' || pg_get_expr(polwithcheck, polrelid)) FROM pg_policy WHERE oid = id) END)
    FROM named WHERE kind IN ('trigger', 'policy', 'rule') AND id IS NOT NULL
  UNION ALL SELECT 'notFound', json_agg(concat_ws('.', name, nullif(part, ''))) FROM named WHERE id IS NULL OR sub IS NULL
) AS parts WHERE found IS NOT NULL
