# Databases, their clients, and the tools that migrate them.

psql pgcli:
  options: -c -f -d -h -p -U -v -o -L -F -P --command --file --dbname --host --port --username --output
  rules:
    - {overwrites: -o --output -L, sql: -c --command <-f <--file}
    - read: -c|--command|-f|--file|-l|--list
    - {read: ..., sql: stdin}
mysql mariadb mycli:
  options: -e -u -h -P -D -S -p= --execute --init-command
  rules: [{read: ..., sql: -e|--execute|stdin --init-command}]
sqlite3 sqlite duckdb litecli:
  options: -cmd -init -separator -c -s
  rules: [reversible: ":memory: !~attach|[.]open|[.]shell|[.]system", {read: ..., sql: -cmd <-init 2..|-c|-s|stdin}]
sqlcmd clickhouse-client clickhouse cqlsh snowsql trino cockroach:
  options: -Q -q -e -i -f --query --execute --file
  rules: [{match: ..., sql: -Q|-q|-e|--query|--execute|<-i|<-f|<--file|stdin}]
cypher-shell: {rules: [{reversible: ... ~\s, sql: matched}, {reversible: ..., sql: stdin}]}
bq: {rules: [{reversible: query !--replace, sql: all|stdin}, destructive: --replace, read: ls|show|head]}
dropdb dropuser pg_dropcluster pg_resetwal: {rules: [{destructive: ..., reason: drops what a database holds}]}
pg_isready: {rules: [read: ...]}
pg_dump pg_dumpall mysqldump:
  options: -f -r --file --result-file
  rules: [{reversible: ..., overwrites: -f -r --file --result-file}]
pg_restore: {rules: [{destructive: -c|--clean, reason: drops what it restores}, reversible: ...]}
redis-cli valkey-cli keydb-cli:
  options: -h -p -n -a -u --pattern --user
  rules:
    - destructive:
        - flushall|flushdb|del|unlink|hdel|srem|zrem*|lrem|ltrim|xtrim|xdel|getdel|shutdown|eval*|swapdb|replicaof|slaveof
        - cluster|config|script|function reset|flush|set
      reason: deletes what the server holds
    - read:
        - get|mget|keys|scan|ping|info|ttl|type|exists|dbsize|hget*|hkeys|hlen|lrange|llen|smembers|scard|zrange|zcard|monitor
        - config|client|slowlog|memory get|list|usage
        - --scan|--bigkeys|--stat $
    - {reversible: $, sql: stdin}
    - reversible: ...
mongo mongosh:
  options: --eval
  rules: [{reversible: ..., code: --eval|stdin}]
manage.py django-admin django:
  options: -c --command
  rules:
    - {reversible: shell|shell_plus, code: -c|--command|stdin}
    - {reversible: dbshell, sql: stdin}
    - {destructive: [flush|reset_db|reset_schema, migrate * zero], reason: drops data}
    - reversible: test|makemigrations|migrate|sqlflush|runserver
rails rake gitlab-rails:
  options: -e
  rules:
    - {reversible: runner|r -, code: stdin}
    - {reversible: runner|r, code: 1}
    - {reversible: console|c !--sandbox|-s, code: stdin}
    - {reversible: dbconsole|db, sql: stdin}
    - destructive: "... db:drop*|db:reset|db:purge*|db:rollback|db:schema:load|db:migrate:reset|db:migrate:down|db:migrate:redo|db:truncate_all|db:seed:replant"
      reason: drops data
    - reversible: destroy|d|generate|g
artisan:
  options: --execute
  rules:
    - {reversible: tinker, code: --execute|stdin}
    - {reversible: db, sql: stdin}
    - {destructive: "migrate:fresh|migrate:refresh|migrate:reset|migrate:rollback|db:wipe", reason: drops data}
tinker:
  options: --execute
  rules: [{reversible: ..., code: --execute|stdin}]
wp drush:
  rules:
    - {reversible: "eval|ev|php:eval|php-eval", code: 1}
    - {reversible: "shell|php|php:cli", code: stdin}
    - {reversible: [db query, "sqlq|sql:query|sql-query"], sql: 1|stdin}
    - {destructive: [db clean, site empty], reason: drops data}
console: {rules: [{reversible: "dbal:run-sql|doctrine:query:sql|doctrine:query:dql", sql: "1"}]}
flask pshell: {rules: [{reversible: [shell, "*.ini"], code: stdin}]}
alembic flask knex sequelize sequelize-cli typeorm flyway liquibase dbmate goose migrate diesel sqlx:
  rules:
    - destructive: "... downgrade|down|down-to|clean|undo|redo|revert|*:rollback|*:undo*|*:down|*:revert"
      reason: takes a migration back, which drops data
