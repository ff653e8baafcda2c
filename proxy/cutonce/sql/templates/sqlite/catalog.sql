{# A table's columns and triggers, and what would stand in the way of an undo. #}
SELECT t.name,
  {# In a change's name, a slash ends the kind of thing, and the kind `file` is taken. #}
  iif(t.name = 'file', 'main.file', replace(t.name, '/', '%2F')) AS shown,
  (SELECT json_group_object(c.name, json_object(
      'affinity', CASE
        WHEN c.type LIKE '%INT%' THEN 'NUMERIC'
        WHEN c.type LIKE '%CHAR%' OR c.type LIKE '%CLOB%' OR c.type LIKE '%TEXT%' THEN 'TEXT'
        WHEN c.type LIKE '%BLOB%' OR c.type = '' OR t.strict AND c.type LIKE 'ANY' THEN 'BLOB'
        WHEN c.type LIKE '%REAL%' OR c.type LIKE '%FLOA%' OR c.type LIKE '%DOUB%' THEN 'REAL'
        ELSE 'NUMERIC' END,
      'key', c.pk, 'generated', c.hidden, 'fallback', coalesce(c.dflt_value, 'NULL'),
      'numbered', c.pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list(t.name) WHERE origin = 'pk'),
      'unique', c.pk OR EXISTS (SELECT 1 FROM pragma_index_list(t.name) AS i, pragma_index_info(i.name) AS part
        WHERE i."unique" AND (i.partial OR part.cid IN (c.cid, -2)))))
    FROM pragma_table_xinfo(t.name) AS c) AS columns,
  (SELECT json_group_array(name) FROM sqlite_master WHERE type = 'trigger' AND tbl_name = t.name COLLATE NOCASE) AS triggers,
  CASE
    WHEN t.type = 'view' THEN 'it writes to a view'
    WHEN t.type <> 'table' OR t.name LIKE 'sqlite\_%' ESCAPE '\' THEN 'it writes to a virtual or internal table'
    WHEN EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND tbl_name = t.name COLLATE NOCASE)
      THEN 'the table has a trigger'
    WHEN EXISTS (SELECT 1 FROM sqlite_master AS child, pragma_foreign_key_list(child.name) AS reference
      WHERE child.type = 'table' AND reference."table" = t.name COLLATE NOCASE AND (
{% if s.sets %}
        on_update NOT IN ('NO ACTION', 'RESTRICT') OR
{% endif %}
{# The undo of an INSERT is a DELETE. #}
        on_delete NOT IN ('NO ACTION', 'RESTRICT')
          AND {{ {"delete": "1", "update": "0", "insert": "(SELECT * FROM pragma_foreign_keys)"}[s.verb] }}))
      THEN 'a foreign key may cascade from the table'
    WHEN NOT EXISTS (SELECT 1 FROM pragma_table_info(t.name) WHERE pk) THEN 'the table has no primary key'
    WHEN EXISTS (SELECT 1 FROM sqlite_master WHERE name = t.name AND upper(sql) GLOB '*[^A-Z0-9_]CONFLICT[^A-Z0-9_]*')
      THEN 'a constraint of the table has an ON CONFLICT clause'
{% if s.conflict is not none %}
    WHEN EXISTS (SELECT 1 FROM sqlite_master WHERE tbl_name = t.name COLLATE NOCASE AND sql LIKE '%COLLATE%')
      THEN 'a collation may decide which rows conflict'
{% endif %}
    ELSE '' END AS obstacle
FROM pragma_table_list AS t WHERE t.schema = 'main' AND t.name = {{ name | literal("sqlite") }} COLLATE NOCASE
