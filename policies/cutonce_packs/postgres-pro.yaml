# For PyPI's postgres-mcp, which is also called Postgres MCP Pro.
#
# The statement decides the risk: reads pass, additions are previewed,
# and the rest waits for a person, who sees how many rows it selects.
version: 1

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
    when: args.queries.all(query, sqlRisk(query) == 'read')
    risk: read
  - tools: [self.execute_sql, self.explain_query]
    when: sqlRisk(args.?sql.orValue('')) == 'read'
    risk: read
  - tools: self.execute_sql
    when: sqlRisk(args.?sql.orValue('')) == 'reversible'
    risk: reversible
  - tools: [self.execute_sql, self.explain_query, self.analyze_query_indexes]
    risk: destructive

tools:
  self.execute_sql:
    plan:
      - id: tables
        value: ${{ sqlTables(args.sql) }}
      # Through a trigger, a rule or a cascading key, a write can change rows that it does not name.
      - id: schema
        when: tables != []
        call: self.execute_sql
        with:
          sql: >-
            SELECT coalesce(string_agg(lower(relname), '/'), '') AS names FROM pg_class WHERE oid IN (
              SELECT tgrelid FROM pg_trigger WHERE NOT tgisinternal
              UNION SELECT ev_class FROM pg_rewrite
              UNION SELECT confrelid FROM pg_constraint
              WHERE ${{ sqlRisk(args.sql) == 'destructive' }} AND (confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd')))
      # The answer is Python's text for a list, so a name with any sign that it may have escaped always counts.
      - id: indirect
        value: >-
          ${{ tables.exists(name, !name.matches(r'^[\w ]+$') || schema.text.matches('[/\'"]' + name + '[/\'"]')) }}
      - id: counting
        value: ${{ sqlCount(args.sql) }}
      - id: count
        when: counting != ''
        call: self.execute_sql
        with: {sql: "${{ counting }}"}
      - id: rows
        when: count != null
        value: ${{ int(regex.extract(count.text, '[0-9]+').value()) }}
    touches: >-
      indirect || tables == [] ? ['postgres:tables'] : tables.map(name, 'postgres:tables/' + name)
    destructiveWhen: indirect
    impact: >-
      ${{ rows == null && !indirect ? null : {
            ?'rows': rows == null ? optional.none() : optional.of(rows),
            ?'warning': indirect ? optional.of('A trigger, rule or foreign key may change other rows.') : optional.none()} }}
