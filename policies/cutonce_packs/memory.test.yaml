# cutonce test policies/cutonce_packs/memory.test.yaml
policy:
  version: 1
  backends:
    memory: {command: unused, pack: memory}

catalogs:
  memory:
    tools:
      - {name: read_graph, inputSchema: {}}
      - {name: search_nodes, inputSchema: {properties: {query: {type: string}}}}
      - {name: open_nodes, inputSchema: {properties: {names: &list {type: array}}}}
      - {name: create_entities, inputSchema: {properties: {entities: *list}}}
      - {name: create_relations, inputSchema: {properties: {relations: *list}}}
      - {name: add_observations, inputSchema: {properties: {observations: *list}}}
      - {name: delete_entities, inputSchema: {properties: {entityNames: *list}}}
      - {name: delete_relations, inputSchema: {properties: {relations: *list}}}
      - {name: delete_observations, inputSchema: {properties: {deletions: *list}}}

mocks:
  - tool: memory.open_nodes
    data:
      entities: [&api {name: api, entityType: service, observations: [fast]}]
      relations: [&calls {from: web, to: api, relationType: calls}]
  - tool: memory.delete_entities
    data: {success: true}
    then: [{tool: memory.open_nodes, data: {entities: [], relations: []}}]
  - {tool: memory.create_relations, data: {relations: [*calls]}}

tests:
  - name: undoing a create deletes only what was new
    mocks:
      - tool: memory.create_entities
        data:
          entities: [&cache {name: cache, entityType: service, observations: []}]
        then: [{tool: memory.open_nodes, data: {entities: [*cache], relations: []}}]
    steps:
      - call: create_entities
        args: {entities: [*api, *cache]}
        expect: {status: planned, impact: {skippedAsExisting: [api]}}
        writes: []
      - approve: true
      - undo: true
        writes: [{tool: memory.delete_entities, args: {entityNames: [cache]}}]

  - name: a delete shows the relations that go too, and its undo brings them back
    mocks:
      - {tool: memory.create_entities, data: {entities: [*api]}}
    steps:
      - call: delete_entities
        args: {entityNames: [api]}
        expect: {status: planned, impact: {relations: [*calls]}}
      - approve: true
      - undo: true
        writes:
          - {tool: memory.create_entities, args: {entities: [*api]}}
          - {tool: memory.create_relations, args: {relations: [*calls]}}

  - name: a delete shows the relations of a name that has no entity
    mocks:
      - tool: memory.read_graph
        data:
          entities: [*api]
          relations: [*calls, &loose {from: web, to: cdn, relationType: uses}, {from: x, to: y, relationType: uses}]
    steps:
      - call: delete_entities
        args: {entityNames: [api, web]}
        expect: {status: planned, impact: {relations: [*calls, *loose]}}
        writes: []
