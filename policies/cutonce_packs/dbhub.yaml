# For npm's @bytebase/dbhub, in front of one PostgreSQL database.
#
# The statement decides the risk: reads pass, additions are previewed, and the rest waits for a person.
# An INSERT, UPDATE or DELETE shows its rows, and has an undo or says why not.
version: 1

vars:
  trustUndo: false  # If true, a write that has an undo needs no person.

scopedBy: [DSN, DB_HOST, DB_PORT, DB_NAME, DB_USER]

rules:
  - {tools: self.search_objects, risk: read}
  - {tools: self.execute_sql, when: "sqlRisk(args.sql, 'postgresql') == 'read'", risk: read}
  - {tools: self.execute_sql, when: "vars.trustUndo && sqlTables(args.sql) != []", risk: reversible}
  - {tools: self.execute_sql, when: "sqlRisk(args.sql, 'postgresql') == 'reversible'", risk: reversible, trustUndo: false}
  - {tools: self.execute_sql, risk: destructive}

tools:
  self.execute_sql:
    sql:
      dialect: postgresql
      rows: ${{ result.data.data.statements[size(result.data.data.statements) - 1].rows }}
      error: "${{ result.data == null ? result.text : result.data.?error.orValue(result.text) }}"
    destructiveWhen: noUndo != '' || hasTriggers && !vars.trustUndo
