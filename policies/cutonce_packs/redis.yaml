# For PyPI's redis-mcp-server.
#
# Writes to strings and hashes show the key before and after, and their undos restore its type, value and TTL.
version: 1

# The server reports its errors as ordinary results. An error names its key, and a value that looks like one seldom does.
errorWhen: >-
  result.text.matches('^(Error [a-z]+ing|Failed to) ') && ['key', 'name'].all(each, !(each in args)
    || result.text.contains(" " + args[each] + ": ") || result.text.contains("'" + args[each] + "'"))
  || type(result.data) == map && type(result.data.?result.orValue('')) == map && has(result.data.result.error)

resources:
  key:
    key: key
    read:  # A value that is not UTF-8 cannot be read, and is left null.
      - {id: text, call: self.get, allowError: "WRONGTYPE|codec can't decode"}
      - {id: hash, when: "!text.ok", call: self.hgetall, with: {name: "${{ key.key }}"}, allowError: "WRONGTYPE|codec can't decode"}
      - {call: self.type}
    absent: result.ok && result.data.result.type == 'none'
    value:
      type: ${{ result.data.result.type }}
      value: "${{ text.ok ? text.text : hash.ok ? hash.data : null }}"
      expires: ${{ result.data.result.ttl >= 0 }}
      ttl: "${{ result.data.result.ttl == 0 ? 1 : result.data.result.ttl }}"
    ignore: ttl
    delete:
      call: self.delete
      noUndo: &noUndo >-  # The server parses a value that looks like JSON, and then refuses or reformats it.
        ${{ before == null ? '' : before.?value.orValue(null) in [null, 'Key ' + key.key + ' does not exist'] ? 'this ' + before.type + ' cannot be read whole'
          : args.?expire_seconds.orValue(null) != null && (args.expire_seconds <= 0 || before.type == 'hash' && !before.expires) ? 'the server cannot take this expiry back'
          : (before.type == 'string' ? [before.value] : before.value.filter(f, after == null || after.type != 'hash' || f == args.?key.orValue(null)).map(f, before.value[f]))
            .exists(old, old.matches(r'^\s*([{\[]|null\s*$|-?\d{1000})')) ? 'the server would not store the old value exactly' : '' }}
      undo: &undo
        - {id: left, when: "args.?expire_seconds.or(args.?expiration).orValue(null) != null", call: self.type, with: {key: "${{ key.key }}"}}
        - {require: "target.expires == before.expires && (left == null || left.data.result.ttl <= args.?expire_seconds.or(args.?expiration).value())", message: "The expiry of ${{ key.key }} has changed since."}
        - {when: "current != null && has(patch.type)", call: self.delete, with: {key: "${{ key.key }}"}}
        - {when: "target.type == 'string' && patch != {}", call: self.set, with: {key: "${{ key.key }}", value: "${{ target.value }}"}}
        - {forEach: &fields "target.type == 'hash' ? patch.?value.orValue({}).map(f, f) : []", when: item in target.value, call: self.hset, with: {name: "${{ key.key }}", key: "${{ item }}", value: "${{ target.value[item] }}"}}
        - {forEach: *fields, when: "!(item in target.value)", call: self.hdel, with: {name: "${{ key.key }}", key: "${{ item }}"}}
        - {when: "before.expires && (has(patch.type) || before.type == 'string' || args.?expire_seconds.orValue(null) != null)", call: self.expire, with: {name: "${{ key.key }}", expire_seconds: "${{ found.ttl }}"}}
    put:
      - {call: self.set, noUndo: *noUndo, undo: *undo, after: {type: string, expires: "${{ !(args.?expiration.orValue(null) in [null, 0]) }}",
          value: "${{ type(args.value) == int || type(args.value) == string && !args.value.matches(r'^\\s*\\{') ? string(args.value) : '(known after apply)' }}"}}
      - {call: self.hset, key: &name {key: "${{ args.name }}"}, noUndo: *noUndo, undo: *undo, after: "${{ before != null && before.type != 'hash' ? before
          : patched(before, {'type': 'hash', 'value': {args.key: type(args.value) == double ? '(known after apply)' : string(args.value)},
            'expires': args.?expire_seconds.orValue(null) != null || before != null && before.expires}) }}"}
    update:
      - {call: self.expire, key: *name, noUndo: *noUndo, undo: *undo, after: "${{ args.expire_seconds > 0 ? patched(before, {'expires': true}) : null }}"}
      - {call: self.hdel, key: *name, noUndo: *noUndo, undo: *undo, after: "${{ before.type != 'hash' ? before
          : type(before.value) == map && before.value.all(f, f == args.key) ? null : patched(before, {'value': {args.key: null}}) }}"}

tools:
  # Once a key has expired, no undo brings it back. So a person decides whether a key may expire sooner than it would.
  self.set:
    destructiveWhen: &mortal >-
      before != null && after != null && after.expires && (!before.expires
        || [args.?expire_seconds.or(args.?expiration).orValue(null)].exists(ttl, ttl != null && ttl < found.?ttl.orValue(0)))
  self.hset: {destructiveWhen: *mortal}
  self.expire:  # A TTL differs on every read, so it is shown here and not among the changes.
    destructiveWhen: *mortal
    impact: {ttl: {before: "${{ found.?ttl.orValue('(known after apply)') }}", after: "${{ args.expire_seconds }}"}}
    pin: ${{ args.expire_seconds }}
  # What a script reads of a key that it has written.
  self.get:
    plannedRead:
      resource: key/${{ args.key }}
      data: "${{ state.type == 'string' ? {'result': state.value} : null }}"
      text: ${{ state.value }}
  self.hgetall:
    plannedRead: {resource: "key/${{ args.name }}", data: "${{ state.type == 'hash' ? state.value : null }}"}
  self.hget: &field
    plannedRead: {resource: "key/${{ args.name }}", data: "${{ null }}"}
  self.hexists: *field
  self.type:
    plannedRead: {resource: "key/${{ args.key }}", data: "${{ null }}"}

rules:
  - tools: [self.get, self.get_*, self.hget, self.hgetall, self.hexists, self.type, self.scan_*, self.json_get, self.lrange,
      self.llen, self.smembers, self.zrange, self.xrange, self.dbsize, self.info, self.client_list, self.*search*]
    risk: read
  - tools: [self.lpush, self.rpush, self.sadd, self.xadd, self.xgroup_create, self.create_vector_index_hash,
      self.*subscribe, self.read_messages]
    risk: reversible
  - tools: [self.rename, self.json_set, self.json_del, self.set_vector_in_hash, self.lpop, self.rpop, self.lrem, self.srem,
      self.zadd, self.zrem, self.xdel, self.xack, self.xreadgroup, self.xgroup_destroy, self.publish]
    risk: destructive
