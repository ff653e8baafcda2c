-- Written by commit 588bb4c, through make.py. Do not edit.
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.calls (
    id bigint NOT NULL,
    at double precision NOT NULL,
    caller text NOT NULL,
    tool text NOT NULL,
    target text,
    risk text,
    gate text,
    status text NOT NULL,
    error boolean NOT NULL,
    seconds double precision NOT NULL,
    result_bytes integer NOT NULL,
    plan_id text,
    reason text,
    args text,
    roles text,
    outline text,
    catalog text
);
CREATE SEQUENCE public.calls_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.calls_id_seq OWNED BY public.calls.id;
CREATE TABLE public.catalogs (
    id text NOT NULL,
    at double precision NOT NULL,
    snapshot text NOT NULL
);
CREATE TABLE public.ledger_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.passes (
    digest text NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    seal text,
    expires_at double precision NOT NULL
);
CREATE TABLE public.plan_contents (
    plan_id text NOT NULL,
    roles text NOT NULL,
    args text NOT NULL,
    shown text NOT NULL,
    calls text NOT NULL,
    impact text,
    answer text
);
CREATE TABLE public.plans (
    id text NOT NULL,
    state character varying(20) NOT NULL,
    caller text NOT NULL,
    tool text NOT NULL,
    call_key text NOT NULL,
    live_key text,
    scope text NOT NULL,
    risk character varying(20) NOT NULL,
    gate character varying(20) NOT NULL,
    fingerprint text NOT NULL,
    created_at double precision NOT NULL,
    expires_at double precision NOT NULL,
    decided_by text,
    decided_at double precision,
    resolved_by text,
    finished_at double precision,
    reason text,
    owner text,
    lease_until double precision,
    undoes text
);
CREATE TABLE public.steps (
    plan_id text NOT NULL,
    number integer NOT NULL,
    state character varying(20) NOT NULL,
    tool text NOT NULL,
    args text NOT NULL,
    shown text NOT NULL,
    undo text,
    leaves text,
    error text
);
ALTER TABLE ONLY public.calls ALTER COLUMN id SET DEFAULT nextval('public.calls_id_seq'::regclass);
INSERT INTO public.calls VALUES (1, 1798278210.6473415, 'local', 'list_ad_units', 'ads.list_ad_units', 'read', 'allow', 'passed', false, 0.0020715480000035313, 85, NULL, NULL, '{}', NULL, '{"data":{"adUnits":[16692379,11281107,11806549]}}', '20f2e749e0');
INSERT INTO public.calls VALUES (2, 1798278210.6528225, 'local', 'align_ecpm_floors', 'align_ecpm_floors', 'reversible', 'deny', 'denied', true, 0.009408610000036788, 126, NULL, 'A floor above 100 stops all fill.', '{"adUnitId":"home","targetFloor":101}', NULL, NULL, '20f2e749e0');
INSERT INTO public.calls VALUES (3, 1798278210.6651263, 'local', 'disable_mediation_group', 'ads.disable_group', 'destructive', 'approve', 'needs_approval', false, 0.019187536000004002, 730, '0f37d8a8152236daf7cfbc8e8deeb5ca', NULL, '{"groupId":"g1"}', NULL, NULL, '20f2e749e0');
INSERT INTO public.calls VALUES (4, 1798278210.6923697, 'local', 'align_ecpm_floors', 'align_ecpm_floors', 'reversible', 'preview', 'planned', false, 0.012766683999984707, 562, 'fd0092b72c5856ba355d62f92f3cdc26', NULL, '{"adUnitId":"home","targetFloor":2}', NULL, NULL, '20f2e749e0');
INSERT INTO public.calls VALUES (5, 1798278210.707554, 'local', 'align_ecpm_floors', 'align_ecpm_floors', 'reversible', 'preview', 'applied', false, 0.03574324000010165, 476, 'fd0092b72c5856ba355d62f92f3cdc26', NULL, '{"adUnitId":"home","targetFloor":2,"dryRun":false}', NULL, NULL, '20f2e749e0');
INSERT INTO public.calls VALUES (6, 1798278210.7475946, 'local', 'align_ecpm_floors', 'align_ecpm_floors', 'reversible', 'preview', 'planned', false, 0.006773288999966098, 410, 'd7aa4a675a9966f1540be64c24585cb5', NULL, '{"adUnitId":"feed","targetFloor":5}', NULL, NULL, '20f2e749e0');
INSERT INTO public.calls VALUES (7, 1798278210.7564993, 'local', 'align_ecpm_floors', 'align_ecpm_floors', 'reversible', 'preview', 'needs_attention', true, 0.018861028999936025, 731, 'd7aa4a675a9966f1540be64c24585cb5', '`ads.set_ecpm_floor` was sent, and whether it ran is unknown: the connection broke (ServerDisconnectedError).', '{"adUnitId":"feed","targetFloor":5,"dryRun":false}', NULL, NULL, '20f2e749e0');
INSERT INTO public.calls VALUES (8, 1798278212.1301706, 'local', 'batch', 'batch', 'reversible', 'preview', 'planned', false, 0.026755820000062158, 692, '1c5b5683cd93e04d346401ab60a96c0e', NULL, '{"calls":[{"tool":"set_floor","args":{"adUnitId":"video","network":"a","floor":7}},{"tool":"put","args":{"key":"greeting","value":{"text":"it''s 100% \\ 😀"}}}]}', NULL, NULL, '8edbc6f65b');
INSERT INTO public.calls VALUES (9, 1798278212.1613538, 'local', 'batch', 'batch', 'reversible', 'preview', 'applied', false, 0.04944607000004453, 698, '1c5b5683cd93e04d346401ab60a96c0e', NULL, '{"calls":[{"tool":"set_floor","args":{"adUnitId":"video","network":"a","floor":7}},{"tool":"put","args":{"key":"greeting","value":{"text":"it''s 100% \\ 😀"}}}],"dryRun":false}', NULL, NULL, '8edbc6f65b');
INSERT INTO public.catalogs VALUES ('20f2e749e0', 1798278210.649413, '{"backends":{"ads":[{"name":"list_ad_units","inputSchema":{"type":"object","properties":{},"required":[]}},{"name":"get_ecpm_floors","inputSchema":{"type":"object","properties":{"adUnitId":{"type":"string"}},"required":["adUnitId"]}},{"name":"set_ecpm_floor","inputSchema":{"type":"object","properties":{"adUnitId":{"type":"string"},"network":{"type":"string"},"floor":{"type":"number"}},"required":["adUnitId","network","floor"]}},{"name":"estimate_impact","inputSchema":{"type":"object","properties":{"groupId":{"type":"string"}},"required":["groupId"]}},{"name":"disable_group","inputSchema":{"type":"object","properties":{"groupId":{"type":"string"}},"required":["groupId"]}}]},"listed":{"list_ad_units":{"kind":"tool","definition_bytes":86,"target":"ads.list_ad_units","controls":["dryRun","confirmToken"],"reversal":false},"disable_mediation_group":{"kind":"tool","definition_bytes":230,"target":"ads.disable_group","controls":["dryRun","confirmToken"],"reversal":false},"align_ecpm_floors":{"kind":"intent","definition_bytes":372,"target":null,"controls":[],"reversal":false}},"gates":{"read":"allow","reversible":"preview","destructive":"approve"},"bytes_before":661,"bytes_after":692}');
INSERT INTO public.catalogs VALUES ('8edbc6f65b', 1798278212.1569264, '{"backends":{"ads":[{"name":"list_ad_units","inputSchema":{"type":"object","properties":{},"required":[]}},{"name":"get_ecpm_floors","inputSchema":{"type":"object","properties":{"adUnitId":{"type":"string"}},"required":["adUnitId"]}},{"name":"set_ecpm_floor","inputSchema":{"type":"object","properties":{"adUnitId":{"type":"string"},"network":{"type":"string"},"floor":{"type":"number"}},"required":["adUnitId","network","floor"]}},{"name":"estimate_impact","inputSchema":{"type":"object","properties":{"groupId":{"type":"string"}},"required":["groupId"]}},{"name":"disable_group","inputSchema":{"type":"object","properties":{"groupId":{"type":"string"}},"required":["groupId"]}}],"s":[{"name":"get","inputSchema":{"type":"object","properties":{"key":{"type":"string"}},"required":["key"]}},{"name":"keys","inputSchema":{"type":"object","properties":{},"required":[]}},{"name":"put","inputSchema":{"type":"object","properties":{"key":{"type":"string"},"value":{}},"required":["key","value"]}},{"name":"create","inputSchema":{"type":"object","properties":{"value":{}},"required":["value"]}},{"name":"delete","inputSchema":{"type":"object","properties":{"key":{"type":"string"}},"required":["key"]}}]},"listed":{"list_ad_units":{"kind":"tool","definition_bytes":86,"target":"ads.list_ad_units","controls":["dryRun","confirmToken"],"reversal":false},"get_ecpm_floors":{"kind":"tool","definition_bytes":126,"target":"ads.get_ecpm_floors","controls":["dryRun","confirmToken"],"reversal":false},"set_floor":{"kind":"tool","definition_bytes":308,"target":"ads.set_ecpm_floor","controls":["dryRun","confirmToken"],"reversal":true},"estimate_impact":{"kind":"tool","definition_bytes":124,"target":"ads.estimate_impact","controls":["dryRun","confirmToken"],"reversal":false},"disable_group":{"kind":"tool","definition_bytes":220,"target":"ads.disable_group","controls":["dryRun","confirmToken"],"reversal":false},"get":{"kind":"tool","definition_bytes":104,"target":"s.get","controls":["dryRun","confirmToken"],"reversal":false},"keys":{"kind":"tool","definition_bytes":174,"target":"s.keys","controls":["dryRun","confirmToken"],"reversal":false},"put":{"kind":"tool","definition_bytes":239,"target":"s.put","controls":["dryRun","confirmToken"],"reversal":true},"create":{"kind":"tool","definition_bytes":212,"target":"s.create","controls":["dryRun","confirmToken"],"reversal":false},"delete":{"kind":"tool","definition_bytes":205,"target":"s.delete","controls":["dryRun","confirmToken"],"reversal":false},"batch":{"kind":"builtin","definition_bytes":590,"target":null,"controls":[],"reversal":false}},"gates":{"read":"allow","reversible":"preview","destructive":"approve"},"bytes_before":1173,"bytes_after":2400}');
INSERT INTO public.ledger_version VALUES ('1');
INSERT INTO public.plan_contents VALUES ('0f37d8a8152236daf7cfbc8e8deeb5ca', '[]', '{"groupId":"g1"}', '[{"tool":"ads.disable_group","args":{"groupId":"g1"}}]', '[{"tool":"ads.disable_group","args":{"groupId":"g1"},"risk":"destructive","undoable":false}]', '{"revenueShare":0.31}', NULL);
INSERT INTO public.plan_contents VALUES ('fd0092b72c5856ba355d62f92f3cdc26', '[]', '{"adUnitId":"home","targetFloor":2}', '[{"network":"a","from":1.5,"to":2},{"network":"b","from":0.5,"to":2},{"network":"c","from":3.0,"to":2}]', '[{"tool":"ads.set_ecpm_floor","args":{"adUnitId":"home","network":"a","floor":2},"risk":"reversible","undoable":true},{"tool":"ads.set_ecpm_floor","args":{"adUnitId":"home","network":"b","floor":2},"risk":"reversible","undoable":true},{"tool":"ads.set_ecpm_floor","args":{"adUnitId":"home","network":"c","floor":2},"risk":"reversible","undoable":true}]', NULL, '{"status":"applied","result":{"content":[{"type":"text","text":"{\"status\":\"applied\",\"applied\":true,\"planId\":\"fd0092b72c5856ba355d62f92f3cdc26\",\"plan\":[{\"network\":\"a\",\"from\":1.5,\"to\":2},{\"network\":\"b\",\"from\":0.5,\"to\":2},{\"network\":\"c\",\"from\":3.0,\"to\":2}]}"}],"structuredContent":{"status":"applied","applied":true,"planId":"fd0092b72c5856ba355d62f92f3cdc26","plan":[{"network":"a","from":1.5,"to":2},{"network":"b","from":0.5,"to":2},{"network":"c","from":3.0,"to":2}]}},"rpcError":null}');
INSERT INTO public.plan_contents VALUES ('d7aa4a675a9966f1540be64c24585cb5', '[]', '{"adUnitId":"feed","targetFloor":5}', '[{"network":"a","from":1.0,"to":5}]', '[{"tool":"ads.set_ecpm_floor","args":{"adUnitId":"feed","network":"a","floor":5},"risk":"reversible","undoable":true}]', NULL, '{"status":"needs_attention","result":{"content":[{"type":"text","text":"{\"status\":\"needs_attention\",\"applied\":false,\"plan\":[{\"network\":\"a\",\"from\":1.0,\"to\":5}],\"reason\":\"`ads.set_ecpm_floor` was sent, and whether it ran is unknown: the connection broke (ServerDisconnectedError).\",\"planId\":\"d7aa4a675a9966f1540be64c24585cb5\",\"steps\":[{\"tool\":\"ads.set_ecpm_floor\",\"args\":{\"adUnitId\":\"feed\",\"network\":\"a\",\"floor\":5},\"state\":\"unknown\",\"error\":\"`ads.set_ecpm_floor` was sent, and whether it ran is unknown: the connection broke (ServerDisconnectedError). Its undo ran.\"}],\"next\":\"Do not retry. Tell the user: they must check these steps, then run `cutonce resolve d7aa4a675a9966f1540be64c24585cb5`.\"}"}],"isError":true},"rpcError":null}');
INSERT INTO public.plan_contents VALUES ('1c5b5683cd93e04d346401ab60a96c0e', '[]', '{"calls":[{"tool":"set_floor","args":{"adUnitId":"video","network":"a","floor":7}},{"tool":"put","args":{"key":"greeting","value":{"text":"it''s 100% \\ 😀"}}}]}', '[{"tool":"ads.set_ecpm_floor","args":{"adUnitId":"video","network":"a","floor":7}},{"tool":"s.put","args":{"key":"greeting","value":{"text":"it''s 100% \\ 😀"}}}]', '[{"tool":"ads.set_ecpm_floor","args":{"adUnitId":"video","network":"a","floor":7},"risk":"reversible","undoable":true},{"tool":"s.put","args":{"key":"greeting","value":{"text":"it''s 100% \\ 😀"}},"risk":"reversible","undoable":true}]', NULL, '{"status":"applied","result":{"content":[{"type":"text","text":"{\"status\":\"applied\",\"applied\":true,\"planId\":\"1c5b5683cd93e04d346401ab60a96c0e\",\"plan\":[{\"tool\":\"ads.set_ecpm_floor\",\"args\":{\"adUnitId\":\"video\",\"network\":\"a\",\"floor\":7}},{\"tool\":\"s.put\",\"args\":{\"key\":\"greeting\",\"value\":{\"text\":\"it''s 100% \\\\ 😀\"}}}],\"result\":[{\"ok\":true},{\"key\":\"greeting\"}]}"}],"structuredContent":{"status":"applied","applied":true,"planId":"1c5b5683cd93e04d346401ab60a96c0e","plan":[{"tool":"ads.set_ecpm_floor","args":{"adUnitId":"video","network":"a","floor":7}},{"tool":"s.put","args":{"key":"greeting","value":{"text":"it''s 100% \\ 😀"}}}],"result":[{"ok":true},{"key":"greeting"}]}},"rpcError":null}');
INSERT INTO public.plans VALUES ('0f37d8a8152236daf7cfbc8e8deeb5ca', 'pending', 'local', 'disable_mediation_group', 'ce670c2cedc03081d1bcb7e26b9d08985efda6138be6683ce93995b107aa1216', 'ce670c2cedc03081d1bcb7e26b9d08985efda6138be6683ce93995b107aa1216', '{"ads":"ef029cb7ebaea8ade54d7a6d816443706ff1e3bc45befb7c31911f6b0ea5cd7b ads.localhost"}', 'destructive', 'approve', '6ef19f557d1c4ec4f194602e95248fb559ed941ce49eca7c610320ddd4939551', 1798278210.6732998, 4951878210.6733, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.plans VALUES ('1c5b5683cd93e04d346401ab60a96c0e', 'applied', 'local', 'batch', '2fcaf5c722af67dae49b380d3fd6431bf8f6830157787fd9ee335e4357725aae', NULL, '{"ads":"764c5d02c5d7eb84deb00fbbe60d69923e8657a366d97757035b16cb60e4e3c9 ads.localhost","s":"67e16d2cb7e3329342d253c59d20a2b29c7be5691e4ae7fdb4b7301a0fce6653 /usr/bin/env in /"}', 'reversible', 'preview', 'a2e7b525079ebc79b5f0048b09983b5e7e579b19b600e1f9c91e9e55ee54fd23', 1798278212.145482, 1798279112.145482, NULL, NULL, NULL, 1798278212.2048023, NULL, '85f5a536aced99da', 1798278227.2024324, NULL);
INSERT INTO public.plans VALUES ('fd0092b72c5856ba355d62f92f3cdc26', 'applied', 'local', 'align_ecpm_floors', '2e50d84ae8399528f5fa7200dea4421f111ba8c8668b13f08452728b7ba1ad33', NULL, '{"ads":"ef029cb7ebaea8ade54d7a6d816443706ff1e3bc45befb7c31911f6b0ea5cd7b ads.localhost"}', 'reversible', 'preview', '47ef3fc6ecdf402984dbe0f73664bede5459831d9c8c8e98abbe2b7513e7046c', 1798278210.7009006, 4951878210.700901, NULL, NULL, NULL, 1798278210.7394335, NULL, 'f4f953651a57bf21', 1798278225.7376058, NULL);
INSERT INTO public.plans VALUES ('d7aa4a675a9966f1540be64c24585cb5', 'needs_attention', 'local', 'align_ecpm_floors', '596ccf1b01ff5de18143f39fa0d9757de191e9113aa612c6edb23b5d6a285581', NULL, '{"ads":"ef029cb7ebaea8ade54d7a6d816443706ff1e3bc45befb7c31911f6b0ea5cd7b ads.localhost"}', 'reversible', 'preview', 'fa66732be29539f84fb2a466b4d2f50a9786e6000c306ef0332a1b040e8ae247', 1798278210.7512841, 4951878210.751284, NULL, NULL, NULL, 1798278210.7727358, '`ads.set_ecpm_floor` was sent, and whether it ran is unknown: the connection broke (ServerDisconnectedError).', '0f339df597bd0c8d', 1798278225.7710137, NULL);
INSERT INTO public.steps VALUES ('fd0092b72c5856ba355d62f92f3cdc26', 0, 'done', 'ads.set_ecpm_floor', '{"adUnitId":"home","network":"a","floor":2}', '{"adUnitId":"home","network":"a","floor":2}', '{"steps":[{"call":"ads.set_ecpm_floor","with":{"adUnitId":"${{ args.adUnitId }}","network":"${{ item.network }}","floor":"${{ item.floor }}"},"idempotent":true}],"scope":{"=args.adUnitId":"home","=item.network":"a","=item.floor":1.5},"blind":true}', NULL, NULL);
INSERT INTO public.steps VALUES ('fd0092b72c5856ba355d62f92f3cdc26', 1, 'done', 'ads.set_ecpm_floor', '{"adUnitId":"home","network":"b","floor":2}', '{"adUnitId":"home","network":"b","floor":2}', '{"steps":[{"call":"ads.set_ecpm_floor","with":{"adUnitId":"${{ args.adUnitId }}","network":"${{ item.network }}","floor":"${{ item.floor }}"},"idempotent":true}],"scope":{"=args.adUnitId":"home","=item.network":"b","=item.floor":0.5},"blind":true}', NULL, NULL);
INSERT INTO public.steps VALUES ('fd0092b72c5856ba355d62f92f3cdc26', 2, 'done', 'ads.set_ecpm_floor', '{"adUnitId":"home","network":"c","floor":2}', '{"adUnitId":"home","network":"c","floor":2}', '{"steps":[{"call":"ads.set_ecpm_floor","with":{"adUnitId":"${{ args.adUnitId }}","network":"${{ item.network }}","floor":"${{ item.floor }}"},"idempotent":true}],"scope":{"=args.adUnitId":"home","=item.network":"c","=item.floor":3.0},"blind":true}', NULL, NULL);
INSERT INTO public.steps VALUES ('d7aa4a675a9966f1540be64c24585cb5', 0, 'unknown', 'ads.set_ecpm_floor', '{"adUnitId":"feed","network":"a","floor":5}', '{"adUnitId":"feed","network":"a","floor":5}', '{"steps":[{"call":"ads.set_ecpm_floor","with":{"adUnitId":"${{ args.adUnitId }}","network":"${{ item.network }}","floor":"${{ item.floor }}"},"idempotent":true}],"scope":{"=args.adUnitId":"feed","=item.network":"a","=item.floor":1.0},"blind":true}', NULL, '`ads.set_ecpm_floor` was sent, and whether it ran is unknown: the connection broke (ServerDisconnectedError). Its undo ran.');
INSERT INTO public.steps VALUES ('1c5b5683cd93e04d346401ab60a96c0e', 0, 'done', 'ads.set_ecpm_floor', '{"adUnitId":"video","network":"a","floor":7}', '{"adUnitId":"video","network":"a","floor":7}', '{"steps":[{"call":"ads.set_ecpm_floor","with":{"adUnitId":"${{ args.adUnitId }}","network":"${{ args.network }}","floor":"${{ old.data.floors.filter(f, f.network == args.network)[0].floor }}"}}],"scope":{"=args.adUnitId":"video","=args.network":"a","=old.data.floors.filter(f, f.network == args.network)[0].floor":4.25},"blind":false}', NULL, NULL);
INSERT INTO public.steps VALUES ('1c5b5683cd93e04d346401ab60a96c0e', 1, 'done', 's.put', '{"key":"greeting","value":{"text":"it''s 100% \\ 😀"}}', '{"key":"greeting","value":{"text":"it''s 100% \\ 😀"}}', '{"steps":[{"id":"now","call":"s.get","with":{"key":"${{ args.key }}"}},{"require":"now.data.value == args.value","message":"It has changed since."},{"call":"s.put","with":{"key":"${{ args.key }}","value":"${{ old.data.value }}"}}],"scope":{"args":{"value":{"text":"it''s 100% \\ 😀"}},"=args.key":"greeting","=old.data.value":"héllo"},"blind":false}', NULL, NULL);
SELECT pg_catalog.setval('public.calls_id_seq', 9, true);
ALTER TABLE ONLY public.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.catalogs
    ADD CONSTRAINT catalogs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.ledger_version
    ADD CONSTRAINT ledger_version_pkey PRIMARY KEY (version_num);
ALTER TABLE ONLY public.passes
    ADD CONSTRAINT passes_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.plan_contents
    ADD CONSTRAINT plan_contents_pkey PRIMARY KEY (plan_id);
ALTER TABLE ONLY public.plans
    ADD CONSTRAINT plans_live_key_key UNIQUE (live_key);
ALTER TABLE ONLY public.plans
    ADD CONSTRAINT plans_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.plans
    ADD CONSTRAINT plans_undoes_key UNIQUE (undoes);
ALTER TABLE ONLY public.steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (plan_id, number);
CREATE INDEX ix_calls_at ON public.calls USING btree (at);
CREATE INDEX ix_plans_created_at ON public.plans USING btree (created_at);
CREATE INDEX ix_plans_state ON public.plans USING btree (state, expires_at, caller);
ALTER TABLE ONLY public.plan_contents
    ADD CONSTRAINT plan_contents_plan_id_fkey FOREIGN KEY (plan_id) REFERENCES public.plans(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.steps
    ADD CONSTRAINT steps_plan_id_fkey FOREIGN KEY (plan_id) REFERENCES public.plans(id) ON DELETE CASCADE;
