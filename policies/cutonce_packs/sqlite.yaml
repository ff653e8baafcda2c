# For PyPI's mcp-server-sqlite.
#
# The statement decides the risk, whichever tool it is sent to: reads pass, additions are previewed,
# and the rest waits for a person, who sees how many rows it selects.
version: 1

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
    plan:
      - id: writes
        value: ${{ sqlRisk(args.query) != 'read' }}
      - require: "!writes || !args.query.matches(r'(?i)^\\s*(--|/\\*|REPLACE\\b)')"
        message: >-
          The server would report success and roll this statement back.
          Start it with its verb, not a comment, and write INSERT OR REPLACE for REPLACE.
      # Through a trigger or an ON CONFLICT REPLACE constraint, even a plain INSERT can delete rows.
      # One into a table in which a virtual table keeps its index can break that index.
      - id: schema
        when: writes
        call: self.read_query
        with:
          query: >-
            SELECT DISTINCT tbl_name FROM sqlite_master WHERE type = 'trigger' OR sql LIKE '%CONFLICT%REPLACE%'
            OR name IN (
              SELECT name || '_' || column1 FROM sqlite_master, (VALUES ('config'), ('content'), ('data'), ('docsize'),
                ('idx'), ('node'), ('parent'), ('rowid'), ('segdir'), ('segments'), ('stat'))
              WHERE sql LIKE 'CREATE VIRTUAL TABLE%')
      # A name is looked for by its first word, which no quoting changes. One that starts otherwise always counts.
      - id: indirect
        value: >-
          ${{ writes && (args.query.matches(r'(?i)\bUPDATE\s+OR\s+REPLACE\b')
              || regex.extractAll(schema.text, r"'tbl_name': (.[\pL\pN_]*)").exists(quoted, size(quoted) == 1
                || args.query.matches(r'(?i)[^\pL\pN_]' + quoted.substring(1) + r'([^\pL\pN_]|$)'))) }}
      - id: counting
        value: ${{ sqlCount(args.query) }}
      - id: count
        when: counting != ''
        call: self.read_query
        with: {query: "${{ counting }}"}
      - id: rows
        when: count != null
        value: ${{ int(regex.extract(count.text, '[0-9]+').value()) }}
    touches: >-
      indirect || sqlTables(args.query) == [] ? ['sqlite:tables']
        : sqlTables(args.query).map(name, 'sqlite:tables/' + name)
    destructiveWhen: indirect
    impact: >-
      ${{ rows == null && !indirect ? null : {
            ?'rows': rows == null ? optional.none() : optional.of(rows),
            ?'warning': indirect ? optional.of('A trigger or constraint may change other rows.') : optional.none()} }}
