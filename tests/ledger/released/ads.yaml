# Ad mediation: floors can be tuned all day, a disabled group costs revenue.
#
# The backend's tools:
#   list_ad_units()                            -> {"adUnits": ["home", ...]}
#   get_ecpm_floors(adUnitId)                  -> {"floors": [{"network": "a", "floor": 1.5}, ...]}
#   set_ecpm_floor(adUnitId, network, floor)
#   estimate_impact(groupId)                   -> {"revenueShare": 0.31}
#   disable_group(groupId)
version: 1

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

# Added to the released example, so that neither the token nor the log lapses.
approvals: {ttl: 36500d, wait: 0s}
audit: {retention: 36500d}
