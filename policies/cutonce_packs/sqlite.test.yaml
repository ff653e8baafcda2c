# cutonce test policies/cutonce_packs/sqlite.test.yaml
policy:
  version: 1
  backends:
    db: {command: unused, pack: sqlite}

catalogs:
  db:
    tools:
      - {name: read_query, inputSchema: &query {properties: {query: &text {type: string}}, required: [query]}}
      - {name: write_query, inputSchema: *query}
      - {name: create_table, inputSchema: *query}
      - {name: list_tables, inputSchema: {}}
      - {name: describe_table, inputSchema: {properties: {table_name: *text}}}
      - {name: append_insight, inputSchema: {properties: {insight: *text}}}

mocks:
  - tool: db.read_query
    args: {query: SELECT count(*) AS n FROM (SELECT 1 AS one FROM orders WHERE paid) AS touched}
    text: "[{'n': 12}]"
  - {tool: db.read_query, args: {query: SELECT * FROM absent}, text: "Database error: no such table: absent"}
  # The tables that have a trigger.
  - {tool: db.read_query, text: "[{'tbl_name': 'refunds'}]"}
  - {tool: db.write_query, text: "[{'affected_rows': 12}]"}

tests:
  - name: a read passes, and an error is marked as one
    steps:
      - {call: read_query, args: {query: SELECT * FROM absent}, expect: {status: passed, isError: true}}

  - name: an insert is previewed, unless a trigger may do more
    steps:
      - {call: write_query, args: {query: INSERT INTO orders VALUES (1)}, expect: {status: planned}, writes: []}
      - {call: write_query, args: {query: INSERT INTO refunds VALUES (1)}, expect: {status: needs_approval}, writes: []}

  - name: a delete waits for a person, who sees its rows
    steps:
      - call: write_query
        args: &delete {query: DELETE FROM orders WHERE paid}
        expect: {status: needs_approval, impact: {rows: 12}}
        writes: []
      - approve: true
        writes: [{tool: db.write_query, args: *delete}]

  - name: a delete behind a read waits too
    steps:
      - {call: read_query, args: {query: SELECT 1; DELETE FROM orders}, expect: {status: needs_approval}, writes: []}
