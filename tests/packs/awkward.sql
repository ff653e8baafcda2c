-- Names, values and keys that are easy to get wrong.
CREATE SCHEMA "O'dd";
CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE TYPE pair AS (a int, b text);
CREATE TABLE "O'dd"."My ""T""/1" (
  "Id" bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, "se'lect" text, n numeric, f float8, at timestamptz, raw bytea,
  list text[], j json, jb jsonb, c char(4), m mood, p pair, span interval, twice numeric GENERATED ALWAYS AS (n * 2) STORED);
INSERT INTO "O'dd"."My ""T""/1" OVERRIDING SYSTEM VALUE VALUES
  (9007199254740993, E'O''Brien \\ $block$ ; -- {{ x }} ${{ y }} %s 😀\n', 1.1000, 0.1::float8 + 0.2, '2020-01-01 00:00:00.123456+05',
   '\x00ff', '[2:3]={"a,b",NULL}', '{"a":  1, "a": 1e400}', 'null', 'a', 'sad', '(,)', '1 mon -3 days'),
  (7, '', 'NaN', '-0', 'infinity', '', '{}', 'null', '[1.0]', NULL, NULL, NULL, NULL);
CREATE TABLE teams (org int, code text, name text UNIQUE, PRIMARY KEY (org, code));
CREATE TABLE members (id int PRIMARY KEY, org int, code text, boss int REFERENCES members ON DELETE CASCADE,
  mate int REFERENCES members ON DELETE SET NULL, FOREIGN KEY (org, code) REFERENCES teams ON UPDATE CASCADE ON DELETE SET NULL (code));
INSERT INTO teams VALUES (1, 'a/b', 'A'), (1, 'c', 'C');
INSERT INTO members VALUES (1, 1, 'a/b', NULL, NULL), (2, 1, 'a/b', 1, 1), (3, 1, 'c', 2, NULL), (4, 1, 'c', NULL, 3);
CREATE TABLE events (id int, year int, member int REFERENCES members ON DELETE CASCADE, PRIMARY KEY (id, year)) PARTITION BY LIST (year);
CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1); CREATE TABLE events_2 PARTITION OF events FOR VALUES IN (2);
INSERT INTO events VALUES (1, 1, 3), (2, 2, 4);
CREATE TABLE queue (id int PRIMARY KEY, position int UNIQUE);
INSERT INTO queue SELECT 30 - i, i FROM generate_series(1, 15) i;
CREATE TABLE file (id int PRIMARY KEY);
CREATE TABLE stock (id serial PRIMARY KEY, sku text NOT NULL, qty int DEFAULT 5, seen timestamptz DEFAULT now());
CREATE UNIQUE INDEX ON stock (lower(sku)); INSERT INTO stock (sku) VALUES ('a'), ('b');
