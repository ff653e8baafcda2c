{# What rules and people see of the read that an undo begins with. #}
SELECT * FROM {{ tables.values() | map(attribute="sql") | join(", ") }} /* only the rows of {{ call }} */
