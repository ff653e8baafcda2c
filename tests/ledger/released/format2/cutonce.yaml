# The policy under which the dumps here were written.
version: 1
approvals: {ttl: 36500d, wait: 0s}
audit: {retention: 36500d}

backends:
  ads:
    url: ${ADS_URL}
  files:
    command: /usr/bin/env
    args: [files-server]
    cwd: /
    pack: filesystem

rules:
  - {tools: ads.get_*, risk: read}
  - {tools: ads.set_ecpm_floor, risk: reversible}
  - {tools: ads.disable_group, risk: destructive}

intents:
  align:
    description: Set every floor of an ad unit.
    input: {type: object, properties: {unit: {type: string}, floor: {type: number}}}
    plan: [{id: old, call: ads.get_ecpm_floors, with: {adUnitId: "${{ args.unit }}"}}]
    apply:
      - forEach: old.data.floors
        call: ads.set_ecpm_floor
        with: {adUnitId: "${{ args.unit }}", network: "${{ item.network }}", floor: "${{ args.floor }}"}
        undo:
          call: ads.set_ecpm_floor
          with: {adUnitId: "${{ args.unit }}", network: "${{ item.network }}", floor: "${{ item.floor }}"}
