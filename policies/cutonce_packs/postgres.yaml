# For npm's @modelcontextprotocol/server-postgres.
#
# The server wraps each query in a read-only transaction, but a query can end that with a COMMIT of its own and go on
# to write. So only a statement that reads is let through.
version: 1

scopedBy: [PGHOST, PGPORT, PGDATABASE, PGUSER]

rules:
  - {tools: self.query, when: "sqlRisk(args.sql, 'postgresql') == 'read'", risk: read}
  - {tools: self.query, risk: destructive}

tools:
  self.query:
    touches: "'postgres:tables'"
