policy: crm.yaml
catalogs:
  crm:
    - {name: get_customer, inputSchema: &id {type: object, properties: {id: {type: integer}}}}
    - {name: delete_customer, inputSchema: *id}
    - {name: add_customer, inputSchema: {type: object, properties: {name: {type: string}, tier: {type: string}}}}
    - name: update_customer
      inputSchema: {type: object, properties: {id: {type: integer}, name: {type: string}, tier: {type: string}}}

mocks:
  - &free {tool: crm.get_customer, data: {customer: {id: 7, name: Ada, tier: free}}}
  - tool: crm.update_customer
    args: {tier: gold}
    then: [{tool: crm.get_customer, data: {customer: {id: 7, name: Ada, tier: gold}}}]
  - {tool: crm.update_customer, args: {tier: free}, then: [*free]}

tests:
  - name: An update shows its change, and is taken back
    steps:
      - call: update_customer
        args: {id: 7, tier: gold}
        expect: {status: planned, changes: [{resource: customer/7, before: {tier: free}, after: {tier: gold}}]}
      - approve: true
        writes: [{tool: crm.update_customer, args: {id: 7, tier: gold}}]
      - undo: true
        expect: {status: applied}
        writes: [{tool: crm.update_customer, args: {id: 7, tier: free}}]

  - name: A deletion waits for a person, as the customer could not come back under its id
    steps:
      - {call: delete_customer, args: {id: 7}, expect: {status: needs_approval}, writes: []}
