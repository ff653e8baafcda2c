-- Written by commit 588bb4c, through make.py. Do not edit.
BEGIN TRANSACTION;
CREATE TABLE calls (
	id INTEGER NOT NULL, 
	at DOUBLE NOT NULL, 
	caller TEXT NOT NULL, 
	tool TEXT NOT NULL, 
	target TEXT, 
	risk TEXT, 
	gate TEXT, 
	status TEXT NOT NULL, 
	error BOOLEAN NOT NULL, 
	seconds DOUBLE NOT NULL, 
	result_bytes INTEGER NOT NULL, 
	plan_id TEXT, 
	reason TEXT, 
	args TEXT, 
	roles TEXT, 
	outline TEXT, 
	catalog TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "calls" VALUES(1,1.79827820380858921997e+09,'local','list_ad_units','ads.list_ad_units','read','allow','passed',0,1.56914199999391712481e-03,85,NULL,NULL,'{}',NULL,'{"data":{"adUnits":[16692379,11281107,11806549]}}','20f2e749e0');
INSERT INTO "calls" VALUES(2,1.79827820381295776369e+09,'local','align_ecpm_floors','align_ecpm_floors','reversible','deny','denied',1,1.33911000000352942151e-02,126,NULL,'A floor above 100 stops all fill.','{"adUnitId":"home","targetFloor":101}',NULL,NULL,'20f2e749e0');
INSERT INTO "calls" VALUES(3,1.7982782038297810555e+09,'local','disable_mediation_group','ads.disable_group','destructive','approve','needs_approval',0,1.06198629999880722607e-02,730,'b3c1a0ac96bb0fed19a2459fdc548ea7',NULL,'{"groupId":"g1"}',NULL,NULL,'20f2e749e0');
INSERT INTO "calls" VALUES(4,1.79827820384516954424e+09,'local','align_ecpm_floors','align_ecpm_floors','reversible','preview','planned',0,9.27842399994460720336e-03,562,'c79b0eba126d7862ac8842081a476123',NULL,'{"adUnitId":"home","targetFloor":2}',NULL,NULL,'20f2e749e0');
INSERT INTO "calls" VALUES(5,1.79827820385880708699e+09,'local','align_ecpm_floors','align_ecpm_floors','reversible','preview','applied',0,2.56037579999883746495e-02,476,'c79b0eba126d7862ac8842081a476123',NULL,'{"adUnitId":"home","targetFloor":2,"dryRun":false}',NULL,NULL,'20f2e749e0');
INSERT INTO "calls" VALUES(6,1.79827820388783955578e+09,'local','align_ecpm_floors','align_ecpm_floors','reversible','preview','planned',0,4.61552299998402304481e-03,410,'1ca0e7dc2de99a23e9b04e9042115a7e',NULL,'{"adUnitId":"feed","targetFloor":5}',NULL,NULL,'20f2e749e0');
INSERT INTO "calls" VALUES(7,1.7982782038947608471e+09,'local','align_ecpm_floors','align_ecpm_floors','reversible','preview','needs_attention',1,1.48908940000183065421e-02,731,'1ca0e7dc2de99a23e9b04e9042115a7e','`ads.set_ecpm_floor` was sent, and whether it ran is unknown: the connection broke (ServerDisconnectedError).','{"adUnitId":"feed","targetFloor":5,"dryRun":false}',NULL,NULL,'20f2e749e0');
INSERT INTO "calls" VALUES(8,1.79827820512985754011e+09,'local','batch','batch','reversible','preview','planned',0,1.44929379999894081265e-02,692,'d14f37291f2b55712b83502ea2efd9dd',NULL,'{"calls":[{"tool":"set_floor","args":{"adUnitId":"video","network":"a","floor":7}},{"tool":"put","args":{"key":"greeting","value":{"text":"it''s 100% \\ 😀"}}}]}',NULL,NULL,'8edbc6f65b');
INSERT INTO "calls" VALUES(9,1.79827820514799189568e+09,'local','batch','batch','reversible','preview','applied',0,2.37823969999908513273e-02,698,'d14f37291f2b55712b83502ea2efd9dd',NULL,'{"calls":[{"tool":"set_floor","args":{"adUnitId":"video","network":"a","floor":7}},{"tool":"put","args":{"key":"greeting","value":{"text":"it''s 100% \\ 😀"}}}],"dryRun":false}',NULL,NULL,'8edbc6f65b');
CREATE TABLE catalogs (
	id TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	snapshot TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "catalogs" VALUES('20f2e749e0',1.79827820381015825276e+09,'{"backends":{"ads":[{"name":"list_ad_units","inputSchema":{"type":"object","properties":{},"required":[]}},{"name":"get_ecpm_floors","inputSchema":{"type":"object","properties":{"adUnitId":{"type":"string"}},"required":["adUnitId"]}},{"name":"set_ecpm_floor","inputSchema":{"type":"object","properties":{"adUnitId":{"type":"string"},"network":{"type":"string"},"floor":{"type":"number"}},"required":["adUnitId","network","floor"]}},{"name":"estimate_impact","inputSchema":{"type":"object","properties":{"groupId":{"type":"string"}},"required":["groupId"]}},{"name":"disable_group","inputSchema":{"type":"object","properties":{"groupId":{"type":"string"}},"required":["groupId"]}}]},"listed":{"list_ad_units":{"kind":"tool","definition_bytes":86,"target":"ads.list_ad_units","controls":["dryRun","confirmToken"],"reversal":false},"disable_mediation_group":{"kind":"tool","definition_bytes":230,"target":"ads.disable_group","controls":["dryRun","confirmToken"],"reversal":false},"align_ecpm_floors":{"kind":"intent","definition_bytes":372,"target":null,"controls":[],"reversal":false}},"gates":{"read":"allow","reversible":"preview","destructive":"approve"},"bytes_before":661,"bytes_after":692}');
INSERT INTO "catalogs" VALUES('8edbc6f65b',1.79827820514435052874e+09,'{"backends":{"ads":[{"name":"list_ad_units","inputSchema":{"type":"object","properties":{},"required":[]}},{"name":"get_ecpm_floors","inputSchema":{"type":"object","properties":{"adUnitId":{"type":"string"}},"required":["adUnitId"]}},{"name":"set_ecpm_floor","inputSchema":{"type":"object","properties":{"adUnitId":{"type":"string"},"network":{"type":"string"},"floor":{"type":"number"}},"required":["adUnitId","network","floor"]}},{"name":"estimate_impact","inputSchema":{"type":"object","properties":{"groupId":{"type":"string"}},"required":["groupId"]}},{"name":"disable_group","inputSchema":{"type":"object","properties":{"groupId":{"type":"string"}},"required":["groupId"]}}],"s":[{"name":"get","inputSchema":{"type":"object","properties":{"key":{"type":"string"}},"required":["key"]}},{"name":"keys","inputSchema":{"type":"object","properties":{},"required":[]}},{"name":"put","inputSchema":{"type":"object","properties":{"key":{"type":"string"},"value":{}},"required":["key","value"]}},{"name":"create","inputSchema":{"type":"object","properties":{"value":{}},"required":["value"]}},{"name":"delete","inputSchema":{"type":"object","properties":{"key":{"type":"string"}},"required":["key"]}}]},"listed":{"list_ad_units":{"kind":"tool","definition_bytes":86,"target":"ads.list_ad_units","controls":["dryRun","confirmToken"],"reversal":false},"get_ecpm_floors":{"kind":"tool","definition_bytes":126,"target":"ads.get_ecpm_floors","controls":["dryRun","confirmToken"],"reversal":false},"set_floor":{"kind":"tool","definition_bytes":308,"target":"ads.set_ecpm_floor","controls":["dryRun","confirmToken"],"reversal":true},"estimate_impact":{"kind":"tool","definition_bytes":124,"target":"ads.estimate_impact","controls":["dryRun","confirmToken"],"reversal":false},"disable_group":{"kind":"tool","definition_bytes":220,"target":"ads.disable_group","controls":["dryRun","confirmToken"],"reversal":false},"get":{"kind":"tool","definition_bytes":104,"target":"s.get","controls":["dryRun","confirmToken"],"reversal":false},"keys":{"kind":"tool","definition_bytes":174,"target":"s.keys","controls":["dryRun","confirmToken"],"reversal":false},"put":{"kind":"tool","definition_bytes":239,"target":"s.put","controls":["dryRun","confirmToken"],"reversal":true},"create":{"kind":"tool","definition_bytes":212,"target":"s.create","controls":["dryRun","confirmToken"],"reversal":false},"delete":{"kind":"tool","definition_bytes":205,"target":"s.delete","controls":["dryRun","confirmToken"],"reversal":false},"batch":{"kind":"builtin","definition_bytes":590,"target":null,"controls":[],"reversal":false}},"gates":{"read":"allow","reversible":"preview","destructive":"approve"},"bytes_before":1173,"bytes_after":2400}');
CREATE TABLE ledger_version (
	version_num VARCHAR(32) NOT NULL, 
	PRIMARY KEY (version_num)
);
INSERT INTO "ledger_version" VALUES('1');
CREATE TABLE passes (
	digest TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	name TEXT NOT NULL, 
	seal TEXT, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (digest)
);
CREATE TABLE plan_contents (
	plan_id TEXT NOT NULL, 
	roles TEXT NOT NULL, 
	args TEXT NOT NULL, 
	shown TEXT NOT NULL, 
	calls TEXT NOT NULL, 
	impact TEXT, 
	answer TEXT, 
	PRIMARY KEY (plan_id), 
	FOREIGN KEY(plan_id) REFERENCES plans (id) ON DELETE CASCADE
);
INSERT INTO "plan_contents" VALUES('b3c1a0ac96bb0fed19a2459fdc548ea7','[]','{"groupId":"g1"}','[{"tool":"ads.disable_group","args":{"groupId":"g1"}}]','[{"tool":"ads.disable_group","args":{"groupId":"g1"},"risk":"destructive","undoable":false}]','{"revenueShare":0.31}',NULL);
INSERT INTO "plan_contents" VALUES('c79b0eba126d7862ac8842081a476123','[]','{"adUnitId":"home","targetFloor":2}','[{"network":"a","from":1.5,"to":2},{"network":"b","from":0.5,"to":2},{"network":"c","from":3.0,"to":2}]','[{"tool":"ads.set_ecpm_floor","args":{"adUnitId":"home","network":"a","floor":2},"risk":"reversible","undoable":true},{"tool":"ads.set_ecpm_floor","args":{"adUnitId":"home","network":"b","floor":2},"risk":"reversible","undoable":true},{"tool":"ads.set_ecpm_floor","args":{"adUnitId":"home","network":"c","floor":2},"risk":"reversible","undoable":true}]',NULL,'{"status":"applied","result":{"content":[{"type":"text","text":"{\"status\":\"applied\",\"applied\":true,\"planId\":\"c79b0eba126d7862ac8842081a476123\",\"plan\":[{\"network\":\"a\",\"from\":1.5,\"to\":2},{\"network\":\"b\",\"from\":0.5,\"to\":2},{\"network\":\"c\",\"from\":3.0,\"to\":2}]}"}],"structuredContent":{"status":"applied","applied":true,"planId":"c79b0eba126d7862ac8842081a476123","plan":[{"network":"a","from":1.5,"to":2},{"network":"b","from":0.5,"to":2},{"network":"c","from":3.0,"to":2}]}},"rpcError":null}');
INSERT INTO "plan_contents" VALUES('1ca0e7dc2de99a23e9b04e9042115a7e','[]','{"adUnitId":"feed","targetFloor":5}','[{"network":"a","from":1.0,"to":5}]','[{"tool":"ads.set_ecpm_floor","args":{"adUnitId":"feed","network":"a","floor":5},"risk":"reversible","undoable":true}]',NULL,'{"status":"needs_attention","result":{"content":[{"type":"text","text":"{\"status\":\"needs_attention\",\"applied\":false,\"plan\":[{\"network\":\"a\",\"from\":1.0,\"to\":5}],\"reason\":\"`ads.set_ecpm_floor` was sent, and whether it ran is unknown: the connection broke (ServerDisconnectedError).\",\"planId\":\"1ca0e7dc2de99a23e9b04e9042115a7e\",\"steps\":[{\"tool\":\"ads.set_ecpm_floor\",\"args\":{\"adUnitId\":\"feed\",\"network\":\"a\",\"floor\":5},\"state\":\"unknown\",\"error\":\"`ads.set_ecpm_floor` was sent, and whether it ran is unknown: the connection broke (ServerDisconnectedError). Its undo ran.\"}],\"next\":\"Do not retry. Tell the user: they must check these steps, then run `cutonce resolve 1ca0e7dc2de99a23e9b04e9042115a7e`.\"}"}],"isError":true},"rpcError":null}');
INSERT INTO "plan_contents" VALUES('d14f37291f2b55712b83502ea2efd9dd','[]','{"calls":[{"tool":"set_floor","args":{"adUnitId":"video","network":"a","floor":7}},{"tool":"put","args":{"key":"greeting","value":{"text":"it''s 100% \\ 😀"}}}]}','[{"tool":"ads.set_ecpm_floor","args":{"adUnitId":"video","network":"a","floor":7}},{"tool":"s.put","args":{"key":"greeting","value":{"text":"it''s 100% \\ 😀"}}}]','[{"tool":"ads.set_ecpm_floor","args":{"adUnitId":"video","network":"a","floor":7},"risk":"reversible","undoable":true},{"tool":"s.put","args":{"key":"greeting","value":{"text":"it''s 100% \\ 😀"}},"risk":"reversible","undoable":true}]',NULL,'{"status":"applied","result":{"content":[{"type":"text","text":"{\"status\":\"applied\",\"applied\":true,\"planId\":\"d14f37291f2b55712b83502ea2efd9dd\",\"plan\":[{\"tool\":\"ads.set_ecpm_floor\",\"args\":{\"adUnitId\":\"video\",\"network\":\"a\",\"floor\":7}},{\"tool\":\"s.put\",\"args\":{\"key\":\"greeting\",\"value\":{\"text\":\"it''s 100% \\\\ 😀\"}}}],\"result\":[{\"ok\":true},{\"key\":\"greeting\"}]}"}],"structuredContent":{"status":"applied","applied":true,"planId":"d14f37291f2b55712b83502ea2efd9dd","plan":[{"tool":"ads.set_ecpm_floor","args":{"adUnitId":"video","network":"a","floor":7}},{"tool":"s.put","args":{"key":"greeting","value":{"text":"it''s 100% \\ 😀"}}}],"result":[{"ok":true},{"key":"greeting"}]}},"rpcError":null}');
CREATE TABLE plans (
	id TEXT NOT NULL, 
	state VARCHAR(20) NOT NULL, 
	caller TEXT NOT NULL, 
	tool TEXT NOT NULL, 
	call_key TEXT NOT NULL, 
	live_key TEXT, 
	scope TEXT NOT NULL, 
	risk VARCHAR(20) NOT NULL, 
	gate VARCHAR(20) NOT NULL, 
	fingerprint TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	decided_by TEXT, 
	decided_at DOUBLE, 
	resolved_by TEXT, 
	finished_at DOUBLE, 
	reason TEXT, 
	owner TEXT, 
	lease_until DOUBLE, 
	undoes TEXT, 
	PRIMARY KEY (id), 
	UNIQUE (live_key), 
	UNIQUE (undoes)
);
INSERT INTO "plans" VALUES('b3c1a0ac96bb0fed19a2459fdc548ea7','pending','local','disable_mediation_group','ce670c2cedc03081d1bcb7e26b9d08985efda6138be6683ce93995b107aa1216','ce670c2cedc03081d1bcb7e26b9d08985efda6138be6683ce93995b107aa1216','{"ads":"ef029cb7ebaea8ade54d7a6d816443706ff1e3bc45befb7c31911f6b0ea5cd7b ads.localhost"}','destructive','approve','6ef19f557d1c4ec4f194602e95248fb559ed941ce49eca7c610320ddd4939551',1.79827820383386707304e+09,4.95187820383386707303e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "plans" VALUES('c79b0eba126d7862ac8842081a476123','applied','local','align_ecpm_floors','2e50d84ae8399528f5fa7200dea4421f111ba8c8668b13f08452728b7ba1ad33',NULL,'{"ads":"ef029cb7ebaea8ade54d7a6d816443706ff1e3bc45befb7c31911f6b0ea5cd7b ads.localhost"}','reversible','preview','47ef3fc6ecdf402984dbe0f73664bede5459831d9c8c8e98abbe2b7513e7046c',1.79827820385235881807e+09,4.95187820385235881806e+09,NULL,NULL,NULL,1.79827820388130807881e+09,NULL,'d55315d572f7b534',1.79827821888055443765e+09,NULL);
INSERT INTO "plans" VALUES('1ca0e7dc2de99a23e9b04e9042115a7e','needs_attention','local','align_ecpm_floors','596ccf1b01ff5de18143f39fa0d9757de191e9113aa612c6edb23b5d6a285581',NULL,'{"ads":"ef029cb7ebaea8ade54d7a6d816443706ff1e3bc45befb7c31911f6b0ea5cd7b ads.localhost"}','reversible','preview','fa66732be29539f84fb2a466b4d2f50a9786e6000c306ef0332a1b040e8ae247',1.79827820389075374602e+09,4.95187820389075374592e+09,NULL,NULL,NULL,1.7982782039072668553e+09,'`ads.set_ecpm_floor` was sent, and whether it ran is unknown: the connection broke (ServerDisconnectedError).','234eb7597421010e',1.79827821890613436701e+09,NULL);
INSERT INTO "plans" VALUES('d14f37291f2b55712b83502ea2efd9dd','applied','local','batch','2fcaf5c722af67dae49b380d3fd6431bf8f6830157787fd9ee335e4357725aae',NULL,'{"s":"67e16d2cb7e3329342d253c59d20a2b29c7be5691e4ae7fdb4b7301a0fce6653 /usr/bin/env in /","ads":"764c5d02c5d7eb84deb00fbbe60d69923e8657a366d97757035b16cb60e4e3c9 ads.localhost"}','reversible','preview','a2e7b525079ebc79b5f0048b09983b5e7e579b19b600e1f9c91e9e55ee54fd23',1.79827820513928484918e+09,1.79827910513928484917e+09,NULL,NULL,NULL,1.79827820516938090321e+09,NULL,'70ff60d128505d9f',1.79827822016870856281e+09,NULL);
CREATE TABLE steps (
	plan_id TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	state VARCHAR(20) NOT NULL, 
	tool TEXT NOT NULL, 
	args TEXT NOT NULL, 
	shown TEXT NOT NULL, 
	undo TEXT, 
	leaves TEXT, 
	error TEXT, 
	PRIMARY KEY (plan_id, number), 
	FOREIGN KEY(plan_id) REFERENCES plans (id) ON DELETE CASCADE
);
INSERT INTO "steps" VALUES('c79b0eba126d7862ac8842081a476123',0,'done','ads.set_ecpm_floor','{"adUnitId":"home","network":"a","floor":2}','{"adUnitId":"home","network":"a","floor":2}','{"steps":[{"call":"ads.set_ecpm_floor","with":{"adUnitId":"${{ args.adUnitId }}","network":"${{ item.network }}","floor":"${{ item.floor }}"},"idempotent":true}],"scope":{"=args.adUnitId":"home","=item.network":"a","=item.floor":1.5},"blind":true}',NULL,NULL);
INSERT INTO "steps" VALUES('c79b0eba126d7862ac8842081a476123',1,'done','ads.set_ecpm_floor','{"adUnitId":"home","network":"b","floor":2}','{"adUnitId":"home","network":"b","floor":2}','{"steps":[{"call":"ads.set_ecpm_floor","with":{"adUnitId":"${{ args.adUnitId }}","network":"${{ item.network }}","floor":"${{ item.floor }}"},"idempotent":true}],"scope":{"=args.adUnitId":"home","=item.network":"b","=item.floor":0.5},"blind":true}',NULL,NULL);
INSERT INTO "steps" VALUES('c79b0eba126d7862ac8842081a476123',2,'done','ads.set_ecpm_floor','{"adUnitId":"home","network":"c","floor":2}','{"adUnitId":"home","network":"c","floor":2}','{"steps":[{"call":"ads.set_ecpm_floor","with":{"adUnitId":"${{ args.adUnitId }}","network":"${{ item.network }}","floor":"${{ item.floor }}"},"idempotent":true}],"scope":{"=args.adUnitId":"home","=item.network":"c","=item.floor":3.0},"blind":true}',NULL,NULL);
INSERT INTO "steps" VALUES('1ca0e7dc2de99a23e9b04e9042115a7e',0,'unknown','ads.set_ecpm_floor','{"adUnitId":"feed","network":"a","floor":5}','{"adUnitId":"feed","network":"a","floor":5}','{"steps":[{"call":"ads.set_ecpm_floor","with":{"adUnitId":"${{ args.adUnitId }}","network":"${{ item.network }}","floor":"${{ item.floor }}"},"idempotent":true}],"scope":{"=args.adUnitId":"feed","=item.network":"a","=item.floor":1.0},"blind":true}',NULL,'`ads.set_ecpm_floor` was sent, and whether it ran is unknown: the connection broke (ServerDisconnectedError). Its undo ran.');
INSERT INTO "steps" VALUES('d14f37291f2b55712b83502ea2efd9dd',0,'done','ads.set_ecpm_floor','{"adUnitId":"video","network":"a","floor":7}','{"adUnitId":"video","network":"a","floor":7}','{"steps":[{"call":"ads.set_ecpm_floor","with":{"adUnitId":"${{ args.adUnitId }}","network":"${{ args.network }}","floor":"${{ old.data.floors.filter(f, f.network == args.network)[0].floor }}"}}],"scope":{"=args.adUnitId":"video","=args.network":"a","=old.data.floors.filter(f, f.network == args.network)[0].floor":4.25},"blind":false}',NULL,NULL);
INSERT INTO "steps" VALUES('d14f37291f2b55712b83502ea2efd9dd',1,'done','s.put','{"key":"greeting","value":{"text":"it''s 100% \\ 😀"}}','{"key":"greeting","value":{"text":"it''s 100% \\ 😀"}}','{"steps":[{"id":"now","call":"s.get","with":{"key":"${{ args.key }}"}},{"require":"now.data.value == args.value","message":"It has changed since."},{"call":"s.put","with":{"key":"${{ args.key }}","value":"${{ old.data.value }}"}}],"scope":{"args":{"value":{"text":"it''s 100% \\ 😀"}},"=args.key":"greeting","=old.data.value":"héllo"},"blind":false}',NULL,NULL);
CREATE INDEX ix_plans_created_at ON plans (created_at);
CREATE INDEX ix_plans_state ON plans (state, expires_at, caller);
CREATE INDEX ix_calls_at ON calls (at);
COMMIT;
