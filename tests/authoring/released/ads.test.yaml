# cutonce test policies/examples/ads.test.yaml
policy: ads.yaml
catalogs:
  ads: ads.tools.json

mocks:
  - tool: ads.get_ecpm_floors
    args: {adUnitId: home}
    data:
      floors: [{network: atlas, floor: 1.5}, {network: beacon, floor: 2}, {network: comet, floor: 3}]
  - {tool: ads.set_ecpm_floor, data: {ok: true}}

tests:
  - name: a read passes
    mocks:
      - {tool: ads.list_ad_units, data: {adUnits: [home]}}
    steps:
      - call: list_ad_units
        expect: {status: passed, adUnits: [home]}
        writes: []

  - name: aligning shows a plan, applies it, and can be undone
    steps:
      - call: align_ecpm_floors
        args: {adUnitId: home, targetFloor: 2}
        expect:
          status: planned
          plan: [{network: atlas, from: 1.5, to: 2}, {network: comet, from: 3, to: 2}]
        writes: []
      - call: align_ecpm_floors
        args: {adUnitId: home, targetFloor: 2, dryRun: false}
        expect: {status: applied}
        writes:
          - {tool: ads.set_ecpm_floor, args: {adUnitId: home, network: atlas, floor: 2}}
          - {tool: ads.set_ecpm_floor, args: {adUnitId: home, network: comet, floor: 2}}
      - undo: true
        expect: {status: applied}
        writes:
          - {tool: ads.set_ecpm_floor, args: {adUnitId: home, network: comet, floor: 3}}
          - {tool: ads.set_ecpm_floor, args: {adUnitId: home, network: atlas, floor: 1.5}}

  - name: a failed write rolls the earlier ones back
    mocks:
      - {tool: ads.set_ecpm_floor, args: {network: comet}, error: comet has locked its floor.}
    steps:
      - call: align_ecpm_floors
        args: {adUnitId: home, targetFloor: 2}
      - approve: true
        expect: {status: rolled_back, reason: {contains: locked}}
        writes:
          - {tool: ads.set_ecpm_floor, args: {adUnitId: home, network: atlas, floor: 2}}
          - {tool: ads.set_ecpm_floor, args: {adUnitId: home, network: comet, floor: 2}}
          - {tool: ads.set_ecpm_floor, args: {adUnitId: home, network: atlas, floor: 1.5}}

  - name: a plan goes stale when the floors move
    steps:
      - call: align_ecpm_floors
        args: {adUnitId: home, targetFloor: 2}
      - approve: true
        mocks:
          - {tool: ads.get_ecpm_floors, data: {floors: [{network: atlas, floor: 9}]}}
        expect: {status: stale, plan: [{network: atlas, from: 9, to: 2}]}
        writes: []

  - name: setting one floor is rewritten into the intent
    steps:
      - call: set_ecpm_floor
        args: {adUnitId: home, network: atlas, floor: 3}
        expect: {status: planned, next: {contains: align_ecpm_floors}}
        writes: []
      - approve: true
        writes:
          - {tool: ads.set_ecpm_floor, args: {adUnitId: home, network: atlas, floor: 3}}
          - {tool: ads.set_ecpm_floor, args: {adUnitId: home, network: beacon, floor: 3}}

  - name: a floor above 100 is denied, by either name
    steps:
      - call: align_ecpm_floors
        args: {adUnitId: home, targetFloor: 101}
        expect: {status: denied, reason: A floor above 100 stops all fill.}
      - call: set_ecpm_floor
        args: {adUnitId: home, network: atlas, floor: 101}
        expect: {status: denied, reason: A floor above 100 stops all fill.}

  - name: disabling a group waits for a person
    mocks:
      - {tool: ads.estimate_impact, args: {groupId: g1}, data: {revenueShare: 0.31}}
      - {tool: ads.disable_group, data: {disabled: g1}}
    steps:
      - call: disable_mediation_group
        args: {groupId: g1}
        expect: {status: needs_approval, impact: {revenueShare: 0.31}}
        writes: []
      - approve: true
        expect: {disabled: g1}
        writes:
          - {tool: ads.disable_group, args: {groupId: g1}}

  - name: hidden tools cannot be called
    steps:
      - call: estimate_impact
        args: {groupId: g1}
        expect: {status: denied}
      - call: get_ecpm_floors
        args: {adUnitId: home}
        expect: {status: denied, reason: {contains: align_ecpm_floors}}
