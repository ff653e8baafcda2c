# For PyPI's postgres-mcp, which is also called Postgres MCP Pro.
#
# The statement decides the risk: reads pass, additions are previewed, and the rest waits for a person.
# An INSERT, UPDATE or DELETE shows its rows, and has an undo or says why not.
version: 1

vars:
  trustUndo: false  # If true, a write that has an undo needs no person.

scopedBy: [DATABASE_URI, PGHOST, PGPORT, PGDATABASE, PGUSER]

# The server reports its errors as ordinary text.
errorWhen: "result.text.startsWith('Error: ')"

rules:
  # With this method, the server sends queries and plans to a model's vendor.
  - tools: self.analyze_*_indexes
    when: args.?method.orValue('') == 'llm'
    risk: destructive
  - tools: [self.list_*, self.get_*, self.analyze_db_health, self.analyze_workload_indexes]
    risk: read
  - tools: self.analyze_query_indexes
    when: args.queries.all(query, sqlRisk(query, 'postgresql') == 'read')
    risk: read
  - tools: [self.execute_sql, self.explain_query]
    when: sqlRisk(args.?sql.orValue(''), 'postgresql') == 'read'
    risk: read
  - tools: self.execute_sql
    when: vars.trustUndo && sqlTables(args.?sql.orValue('')) != []
    risk: reversible
  - tools: self.execute_sql
    when: sqlRisk(args.?sql.orValue(''), 'postgresql') == 'reversible'
    risk: reversible
    trustUndo: false
  - tools: [self.execute_sql, self.explain_query, self.analyze_query_indexes]
    risk: destructive

tools:
  self.execute_sql:
    sql:
      dialect: postgresql
      rows: "${{ result.text == 'No results' ? '[]' : result.text }}"
    destructiveWhen: noUndo != '' || hasTriggers && !vars.trustUndo
