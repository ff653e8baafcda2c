# For PyPI's mcp-server-sqlite.
#
# The statement decides the risk, whichever tool it is sent to: reads pass, additions are previewed, and the rest waits
# for a person. An INSERT, UPDATE or DELETE shows its rows, and has an undo or says why not.
version: 1

vars:
  trustUndo: false  # If true, a write that has an undo needs no person.

scopedBy: []  # No variable tells this server where its data is.

# The server reports its errors as ordinary text.
errorWhen: "result.text.startsWith('Database error: ') || result.text.startsWith('Error: ')"

rules:
  - tools: [self.list_tables, self.describe_table]
    risk: read
  - tools: self.append_insight
    risk: reversible
  - tools: [self.read_query, self.write_query]
    when: sqlRisk(args.query) == 'read'
    risk: read
  - tools: self.write_query
    when: vars.trustUndo && sqlTables(args.query) != []
    risk: reversible
  - tools: [self.write_query, self.create_table]
    when: sqlRisk(args.query) == 'reversible'
    risk: reversible
  - tools: [self.read_query, self.write_query, self.create_table]
    risk: destructive

tools:
  self.append_insight:
    touches: "'sqlite:memo'"
  # This name overlaps that of every table.
  self.create_table: &any
    touches: "'sqlite:tables'"
  self.read_query: *any

  self.write_query:
    sql:
      dialect: sqlite
      argument: query
      read: self.read_query
      rows: ${{ result.text }}
      # A check of Cutonce's fails a statement with a bad JSON path, which holds the reason.
      error: "${{ result.text.contains(\"'cutonce: \") ? result.text.split(\"'cutonce: \")[1].split(\"'\")[0] : result.text }}"
    plan:
      - require: "sqlRisk(args.query) == 'read' || !args.query.matches(r'(?i)^\\s*(--|/\\*|REPLACE\\b)')"
        message: >-
          The server would report success and roll this statement back.
          Start it with its verb, not a comment, and write INSERT OR REPLACE for REPLACE.
    destructiveWhen: noUndo != ''
