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
  - {tool: db.read_query, args: {query: SELECT * FROM absent}, text: "Database error: no such table: absent"}
  - {tool: db.write_query, text: "[{'affected_rows': -1}]"}

tests:
  - name: a read passes, and an error is marked as one
    steps:
      - {call: read_query, args: {query: SELECT * FROM absent}, expect: {status: passed, isError: true}}

  - name: a new index is previewed
    steps:
      - {call: write_query, args: {query: CREATE INDEX paid ON orders (paid)}, expect: {status: planned}, writes: []}

  - name: a drop waits for a person
    steps:
      - {call: write_query, args: &drop {query: DROP TABLE orders}, expect: {status: needs_approval}, writes: []}
      - approve: true
        writes: [{tool: db.write_query, args: *drop}]

  - name: a delete behind a read waits too
    steps:
      - {call: read_query, args: {query: SELECT 1; DELETE FROM orders}, expect: {status: needs_approval}, writes: []}
