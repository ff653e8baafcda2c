# The same backend as ads.yaml, with no intent. The agent bundles its own calls.
version: 1

builtins: [apply, script]

backends:
  ads:
    url: ${ADS_URL}

rules:
  - tools: [ads.list_*, ads.get_*, ads.estimate_impact]
    risk: read
  - tools: ads.set_ecpm_floor
    risk: reversible
  - tools: ads.disable_group
    risk: destructive

tools:
  ads.set_ecpm_floor:
    plan:
      - &floors {id: before, call: ads.get_ecpm_floors, with: {adUnitId: "${{ args.adUnitId }}"}}
      - {id: old, value: "${{ before.data.floors.filter(f, f.network == args.network)[0].floor }}"}
    undo:
      - {<<: *floors, id: found}
      - require: found.data.floors.exists(f, f.network == args.network && f.floor in [args.floor, old])
        message: Someone has changed the floor of ${{ args.network }} since.
      - call: ads.set_ecpm_floor
        idempotent: true
        with: {adUnitId: "${{ args.adUnitId }}", network: "${{ args.network }}", floor: "${{ old }}"}
