# One backend known by its address, and one by its command.
version: 1
builtins: [batch]
audit: {retention: 36500d}

backends:
  ads:
    url: ${ADS_URL}
    headers: {X-Account: north}
  s:
    command: /usr/bin/env
    args: [store-server]
    cwd: /
    env: {REGION: north}

rules:
  - {tools: [ads.get_*, s.get], risk: read}
  - {tools: [ads.set_ecpm_floor, s.put], risk: reversible}

tools:
  ads.set_ecpm_floor:
    name: set_floor
    plan: [{id: old, call: ads.get_ecpm_floors, with: {adUnitId: "${{ args.adUnitId }}"}}]
    undo:
      - call: ads.set_ecpm_floor
        with:
          adUnitId: ${{ args.adUnitId }}
          network: ${{ args.network }}
          floor: ${{ old.data.floors.filter(f, f.network == args.network)[0].floor }}
  s.put:
    name: put
    plan: [{id: old, call: s.get, with: {key: "${{ args.key }}"}}]
    undo:
      - {id: now, call: s.get, with: {key: "${{ args.key }}"}}
      - {require: now.data.value == args.value, message: It has changed since.}
      - {call: s.put, with: {key: "${{ args.key }}", value: "${{ old.data.value }}"}}
