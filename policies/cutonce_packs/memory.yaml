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
      - id: asked
        value: ${{ pluck(args.entities, 'name') }}
      - require: size(unique(asked)) == size(asked)
        message: Two entities have the same name. The server would store both, and later find only the first.
      - id: existing
        call: self.open_nodes
        with: {names: "${{ asked }}"}
      - id: skipped
        value: ${{ pluck(existing.data.entities, 'name') }}
      - {id: subjects, forEach: asked, value: "entity:${{ item }}"}
    touches: subjects
    impact: "${{ skipped == [] ? null : {'skippedAsExisting': skipped} }}"
    undo:
      - id: names
        value: ${{ pluck(result.data.entities, 'name') }}
      - &near
        id: near
        call: self.open_nodes
        with: {names: "${{ names }}"}
      - require: size(intersect(near.data.entities, result.data.entities)) == size(near.data.entities)
        message: An entity has changed since it was created. Deleting it would lose that change.
      - &found
        id: found
        value: ${{ unique(pluck(near.data.entities, 'name')) }}
      # `open_nodes` shows no relations of a name that has no entity, and in older servers only those with both ends
      # named. A relation that leads elsewhere proves a newer server. Otherwise only the whole graph shows them all.
      - &whole
        id: whole
        when: >-
          names != [] && (size(found) < size(names) || ['from', 'to'].all(end,
            size(whereIn(near.data.relations, [end], names)) == size(near.data.relations)))
        call: self.read_graph
      - &attached
        id: attached
        value: "${{ whereIn(whole == null ? near.data.relations : whole.data.relations, ['from', 'to'], names) }}"
      - when: names != []
        call: self.delete_entities
        with: {entityNames: "${{ names }}"}
      # An entity takes its relations with it, and this call made none of them. Some may be older than the entity.
      - &reattach
        when: attached != []
        call: self.create_relations
        with: {relations: "${{ attached }}"}

  self.create_relations:
    plan:
      - id: names
        value: ${{ unique(pluck(args.relations, 'from') + pluck(args.relations, 'to')) }}
      - &subjects {id: subjects, forEach: names, value: "entity:${{ item }}"}
    touches: subjects
    undo:
      when: result.data.relations != []
      call: self.delete_relations
      with: {relations: "${{ result.data.relations }}"}

  self.add_observations:
    plan:
      - id: names
        value: ${{ unique(pluck(args.observations, 'entityName')) }}
      - *subjects
    touches: subjects
    undo:
      - id: added
        forEach: result.data.results
        value: {entityName: "${{ item.entityName }}", observations: "${{ item.addedObservations }}"}
      - call: self.delete_observations
        with: {deletions: "${{ added }}"}

  self.delete_entities:
    plan:
      - id: names
        value: ${{ unique(args.entityNames) }}
      - *near
      - *found
      - *whole
      - *attached
      - *subjects
      - {id: touched, value: "${{ [attached] }}"}  # For the overrides that use it.
      - id: lost
        value: {entities: "${{ near.data.entities }}", relations: "${{ attached }}"}
    touches: subjects
    impact: ${{ lost }}
    undo:
      - id: now
        call: self.open_nodes
        with: {names: "${{ found }}"}
      - require: now.data.entities == []
        message: An entity of the same name has been created since.
      - when: found != []
        call: self.create_entities
        with: {entities: "${{ near.data.entities }}"}
      - *reattach

  self.delete_relations:
    plan:
      - id: asked
        forEach: args.relations
        value: {from: "${{ item.from }}", to: "${{ item.to }}", relationType: "${{ item.relationType }}"}
      - id: names
        value: ${{ unique(pluck(asked, 'from') + pluck(asked, 'to')) }}
      - *near
      # A relation to a name with no entity may show only in the whole graph.
      - id: whole
        when: size(intersect(asked, near.data.relations)) < size(asked)
        call: self.read_graph
      - id: lost
        value: "${{ intersect(whole == null ? near.data.relations : whole.data.relations, asked) }}"
      - *subjects
    touches: subjects
    impact: {relations: "${{ lost }}"}
    undo:
      call: self.create_relations
      with: {relations: "${{ lost }}"}
      idempotent: true

  self.delete_observations:
    plan:
      - id: names
        value: ${{ unique(pluck(args.deletions, 'entityName')) }}
      - {<<: *near, id: owners}
      # Of two entities with one name, the server changes only the first.
      - id: named
        forEach: leftJoin(unique(owners.data.entities, 'name'), 'name', args.deletions, 'entityName')
        value: {entity: "${{ item.left }}", texts: "${{ pluck(item.right, 'observations').flatten() }}"}
      - id: lost
        forEach: named
        value: {entityName: "${{ item.entity.name }}", contents: "${{ intersect(item.entity.observations, item.texts) }}"}
      - *subjects
    touches: subjects
    impact: {observations: "${{ lost }}"}
    undo:
      call: self.add_observations
      with: {observations: "${{ lost }}"}
      idempotent: true
