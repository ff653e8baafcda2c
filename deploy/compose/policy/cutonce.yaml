# The ads example, with what a shared deployment adds. The proxy reloads this file when it changes.
version: 1

server:
  url: http://localhost:8787
  allowedHosts: [cutonce] # Prometheus and other containers use the service's name.

auth:
  agents:
    agent: {key: "${AGENT_KEY}"}
  approvers:
    approver: {key: "${APPROVER_KEY}"}

opa:
  url: ${OPA_URL}

tripwires:
  delete_ad_account:
    description: Delete the whole ad account.
    message: Agents may not delete the account. This attempt has been reported.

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

deny:
  - tools: ads.set_ecpm_floor
    when: args.floor > 100
    reason: A floor above 100 stops all fill.

tools:
  ads.estimate_impact:
    hidden: true
  ads.disable_group:
    name: disable_mediation_group
    plan:
      - id: estimate
        call: ads.estimate_impact
        with:
          groupId: ${{ args.groupId }}
    impact: ${{ estimate.data }}

intents:
  align_ecpm_floors:
    description: Align the eCPM floors of every network on an ad unit to a target.
    input:
      type: object
      properties:
        adUnitId: {type: string}
        targetFloor: {type: number}
      required: [adUnitId, targetFloor]
    replaces:
      - ads.get_ecpm_floors
      - tool: ads.set_ecpm_floor
        with:
          adUnitId: ${{ args.adUnitId }}
          targetFloor: ${{ args.floor }}
    plan:
      - id: current
        call: ads.get_ecpm_floors
        with:
          adUnitId: ${{ args.adUnitId }}
    apply:
      - forEach: current.data.floors
        when: abs(item.floor - args.targetFloor) > 0.01
        call: ads.set_ecpm_floor
        with:
          adUnitId: ${{ args.adUnitId }}
          network: ${{ item.network }}
          floor: ${{ args.targetFloor }}
        show:
          network: ${{ item.network }}
          from: ${{ item.floor }}
          to: ${{ args.targetFloor }}
        undo:
          call: ads.set_ecpm_floor
          idempotent: true
          with:
            adUnitId: ${{ args.adUnitId }}
            network: ${{ item.network }}
            floor: ${{ item.floor }}
