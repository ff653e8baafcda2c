# REDIS_URL=redis://127.0.0.1:6379/0 cutonce verify policies/verify/redis.verify.yaml
#
# It writes. Make its keys first, on a Redis that you can spare:
#   SET verify:text old;  SET verify:cached old EX 3600;  HSET verify:hash a 1 b 2;  HSET verify:session a 1;  EXPIRE verify:session 3600
policy:
  version: 1
  backends:
    redis: {command: redis-mcp-server, args: [--url, "${REDIS_URL}"], pack: redis}

watch:
  - {tool: dbsize}

calls:
  - {tool: set, args: {key: "verify:new", value: new}}
  - {tool: set, args: {key: "verify:text", value: new, expiration: 600}}
  - {tool: set, args: {key: "verify:cached", value: 7}}
  - {tool: set, args: {key: "verify:session", value: no longer a hash}}
  - {tool: delete, args: {key: "verify:cached"}}
  - {tool: delete, args: {key: "verify:hash"}}
  - {tool: expire, args: {name: "verify:text", expire_seconds: 600}}
  - {tool: hset, args: {name: "verify:new", key: a, value: new, expire_seconds: 600}}
  - {tool: hset, args: {name: "verify:hash", key: a, value: new}}
  - {tool: hset, args: {name: "verify:session", key: b, value: new, expire_seconds: 600}}
  - {tool: hdel, args: {name: "verify:hash", key: a}}
  - {tool: hdel, args: {name: "verify:session", key: a}}
