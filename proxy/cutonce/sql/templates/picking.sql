{# All that decides which rows a statement writes, as a query to rate. It is never sent. #}
{{ s.ctes }} SELECT 1 FROM {{ "(" ~ source ~ ") s" if source else "t" }}{{ ", " ~ s.joined if s.joined }}{{ " WHERE " ~ s.where if s.where }}
