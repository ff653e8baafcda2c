{# What rules and people see of the undo of some rows. What is sent holds the rows, secret columns included. #}
{% for name, own in rows | groupby("table", case_sensitive=true) %}
{% set new, gone = own | rejectattr("before") | list | length, own | rejectattr("after") | list | length %}
{% for verb, count in [("DELETE FROM", new), ("INSERT INTO", gone), ("UPDATE", own | length - new - gone)] if count %}
{{ verb }} {{ tables[name].sql }} /* rows: {{ count }} */;
{% endfor %}
{% else %}
UPDATE /* rows: 0 */
{% endfor %}
