# cutonce test policies/cutonce_packs/redis.test.yaml
policy:
  version: 1
  backends:
    redis: {command: unused, pack: redis}

catalogs:
  redis:
    tools:
      - {name: get, inputSchema: &key {properties: {key: &text {type: string}}}}
      - {name: type, inputSchema: *key}
      - {name: delete, inputSchema: *key}
      - {name: set, inputSchema: {properties: {key: *text, value: *text, expiration: &seconds {type: integer}}}}
      - {name: expire, inputSchema: {properties: {name: *text, expire_seconds: *seconds}}}
      - {name: hgetall, inputSchema: {properties: {name: *text}}}
      - {name: hget, inputSchema: &field {properties: {name: *text, key: *text}}}
      - {name: hexists, inputSchema: *field}
      - {name: hdel, inputSchema: *field}
      - {name: hset, inputSchema: {properties: {name: *text, key: *text, value: *text, expire_seconds: *seconds}}}

mocks:
  - {tool: redis.get, args: {key: a}, text: old}
  - {tool: redis.type, args: {key: a}, data: {result: {type: string, ttl: 90}}}
  - {tool: redis.get, args: {key: queue}, text: "Error retrieving key queue: WRONGTYPE"}
  - {tool: redis.hgetall, text: "Error getting all fields from hash 'queue': WRONGTYPE"}
  - {tool: redis.type, args: {key: queue}, data: {result: {type: list, ttl: -1}}}
  - {tool: redis.get, args: {key: far}, text: "Error retrieving key far: Connection refused."}
  - {tool: redis.expire, text: Expiration set.}
  - tool: redis.delete
    text: Successfully deleted a
    then:
      - {tool: redis.get, text: Key a does not exist}
      - {tool: redis.type, data: {result: {type: none, ttl: -2}}}
      - tool: redis.set
        text: Successfully set a
        then:
          - {tool: redis.get, text: old}
          - {tool: redis.type, data: {result: {type: string, ttl: 90}}}

tests:
  - name: a deleted string comes back with its TTL
    steps:
      - call: delete
        args: {key: a}
        expect: {status: planned, changes: [{resource: key/a, action: delete, before: {value: old, expires: true}}]}
        writes: []
      - {approve: true, writes: [{tool: redis.delete}]}
      - undo: true
        writes:
          - {tool: redis.set, args: {key: a, value: old}}
          - {tool: redis.expire, args: {name: a, expire_seconds: 90}}

  - name: writing over a list waits for a person
    steps:
      - {call: set, args: {key: queue, value: x}, expect: {status: needs_approval}, writes: []}

  - name: an error is a failure, and never an old value
    steps:
      - {call: set, args: {key: far, value: x}, expect: {status: failed}, writes: []}
