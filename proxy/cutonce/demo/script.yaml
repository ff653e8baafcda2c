# The same backend as ads.yaml, with no intent. The agent bundles its own calls.
version: 1

builtins: [apply, script]

backends:
  ads:
    url: ${ADS_URL}

rules:
  - tools: [ads.list_*, ads.get_*, ads.estimate_impact]
    risk: read
  - tools: ads.disable_group
    risk: destructive

resources:
  floor:
    key: [adUnitId, network]
    read: {call: ads.get_ecpm_floors, with: {adUnitId: "${{ key.adUnitId }}"}}
    value: result.data.floors.filter(f, f.network == key.network)[0]
    update: ads.set_ecpm_floor
