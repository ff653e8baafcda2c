# For npm's @modelcontextprotocol/server-memory.
#
# The server skips whatever exists already. So an addition is undone from its result, which lists only what was
# new, and a deletion from a read made just before it.
version: 1

scopedBy: MEMORY_FILE_PATH

rules:
  - tools: [self.read_graph, self.search_nodes, self.open_nodes]
    risk: read
  - tools:
      - self.create_entities
      - self.create_relations
      - self.add_observations
      - self.delete_entities
      - self.delete_relations
      - self.delete_observations
    risk: reversible

tools:
  self.create_entities:
    plan:
      - id: existing
        call: self.open_nodes
        with: {names: "${{ args.entities.map(entity, entity.name) }}"}
      - id: skipped
        value: ${{ existing.data.entities.map(entity, entity.name) }}
    impact: "${{ skipped == [] ? null : {'skippedAsExisting': skipped} }}"
    undo:
      - id: names
        value: ${{ result.data.entities.map(entity, entity.name) }}
      - id: now
        call: self.open_nodes
        with: {names: "${{ names }}"}
      - require: now.data.entities.all(entity, entity in result.data.entities)
        message: An entity has changed since it was created. Deleting it would lose that change.
      - when: names != []
        call: self.delete_entities
        with: {entityNames: "${{ names }}"}
      # An entity takes its relations with it, and this call made none of them. Some may be older than the entity.
      - when: now.data.relations != []
        call: self.create_relations
        with: {relations: "${{ now.data.relations }}"}

  self.create_relations:
    undo:
      when: result.data.relations != []
      call: self.delete_relations
      with: {relations: "${{ result.data.relations }}"}

  self.add_observations:
    undo:
      - id: added
        forEach: result.data.results
        value: {entityName: "${{ item.entityName }}", observations: "${{ item.addedObservations }}"}
      - call: self.delete_observations
        with: {deletions: "${{ added }}"}

  self.delete_entities:
    plan:
      - id: near
        call: self.open_nodes
        with: {names: "${{ args.entityNames }}"}
      - id: found
        value: ${{ near.data.entities.map(entity, entity.name) }}
      # A name with no entity may still have relations, which only the whole graph shows.
      - id: whole
        when: "!sets.contains(found, args.entityNames)"
        call: self.read_graph
      # A graph may have more relations than `filter` takes.
      - id: touched
        forEach: "(whole == null ? near : whole).data.relations"
        value: "${{ item.from in args.entityNames || item.to in args.entityNames ? [item] : [] }}"
      - id: lost
        value: {entities: "${{ near.data.entities }}", relations: "${{ touched.flatten() }}"}
    impact: ${{ lost }}
    undo:
      - id: now
        call: self.open_nodes
        with: {names: "${{ found }}"}
      - require: now.data.entities == []
        message: An entity of the same name has been created since.
      - when: lost.entities != []
        call: self.create_entities
        with: {entities: "${{ lost.entities }}"}
      - when: lost.relations != []
        call: self.create_relations
        with: {relations: "${{ lost.relations }}"}

  self.delete_relations:
    plan:
      - id: near
        call: self.open_nodes
        with: {names: "${{ args.relations.map(relation, [relation.from, relation.to]).flatten() }}"}
      # A relation between two names with no entity shows only in the whole graph.
      - id: whole
        when: args.relations.exists(relation, !(relation in near.data.relations))
        call: self.read_graph
      - id: asked
        value: >-
          ${{ args.relations.map(each, {'from': each.from, 'to': each.to, 'relationType': each.relationType})
                .distinct() }}
      - id: lost
        value: "${{ asked.filter(relation, relation in (whole == null ? near : whole).data.relations) }}"
    impact: {relations: "${{ lost }}"}
    undo:
      call: self.create_relations
      with: {relations: "${{ lost }}"}
      idempotent: true

  self.delete_observations:
    plan:
      - id: owners
        call: self.open_nodes
        with: {names: "${{ args.deletions.map(deletion, deletion.entityName) }}"}
      - id: named
        forEach: owners.data.entities
        value:
          entity: ${{ item }}
          texts: ${{ args.deletions.map(each, each.entityName == item.name, each.observations).flatten() }}
      - id: lost
        forEach: named
        value:
          entityName: ${{ item.entity.name }}
          contents: ${{ item.entity.observations.filter(text, text in item.texts) }}
    impact: {observations: "${{ lost }}"}
    undo:
      call: self.add_observations
      with: {observations: "${{ lost }}"}
      idempotent: true
