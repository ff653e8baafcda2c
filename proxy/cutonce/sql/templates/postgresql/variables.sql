{# Opens a block. All that it is given stays outside of its text, as one JSON value. #}
SET LOCAL cutonce.given = {{ given | literal }};
DO $block$
DECLARE
  given jsonb := current_setting('cutonce.given');
  tables jsonb := given -> 'tables';
  changes jsonb[];
  counts jsonb := '{}';
  digest text;
  repeats int := 0;  -- How many more times rows are written than there are rows.
  selected int;  -- How many rows the statement itself writes.
  name text;
  item jsonb;
