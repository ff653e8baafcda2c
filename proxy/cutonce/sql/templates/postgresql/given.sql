{# Adds to `given` what `find.sql` needs: the query for the statement's own rows, and each table's queries. #}
{% set _ = given.update(target=target, selected=selected, maxRows=database.max_rows, maxBytes=database.max_bytes, tables={}) %}
{% for name, table in catalog.items() %}
  {% set referring = [] %}
  {% for key in table.referrers %}
    {% for action in ["delete", "update"] if key[action] in "cnd" %}
      {% set parent, child = table, catalog[key.table] %}
      {% set query %}{% include "postgresql/referring.sql" %}{% endset %}
      {% set _ = referring.append({"table": key.table, "query": query}) %}
    {% endfor %}
  {% endfor %}
  {% set by_place %}{% include "postgresql/by_place.sql" %}{% endset %}
  {% set by_key %}{% if table.get("can_read_back") %}{% include "postgresql/by_key.sql" %}{% endif %}{% endset %}
  {% set _ = given.tables.update({name: {"sql": table.sql, "unseen": table.unseen, "unknown": table.get("unknown", []),
    "referring": referring, "byPlace": by_place, "byKey": by_key or none} }) %}
{% endfor %}
