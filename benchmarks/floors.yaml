# The demo's backend, with one intent for the whole task of benchmarks/floors.py.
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

intents:
  align_all_floors:
    description: Align the eCPM floors of every network on every ad unit to a target.
    input:
      type: object
      properties:
        targetFloor: {type: number}
      required: [targetFloor]
    plan:
      - id: units
        call: ads.list_ad_units
      - id: current
        forEach: units.data.adUnits
        call: ads.get_ecpm_floors
        with:
          adUnitId: ${{ item }}
    apply:
      - forEach: >-
          units.data.adUnits.transformList(i, unit,
            current[i].data.floors.map(each, {'unit': unit, 'network': each.network, 'floor': each.floor})).flatten()
        when: item.floor != args.targetFloor
        call: ads.set_ecpm_floor
        with:
          adUnitId: ${{ item.unit }}
          network: ${{ item.network }}
          floor: ${{ args.targetFloor }}
        show:
          adUnit: ${{ item.unit }}
          network: ${{ item.network }}
          from: ${{ item.floor }}
          to: ${{ args.targetFloor }}
        undo:
          call: ads.set_ecpm_floor
          idempotent: true
          with:
            adUnitId: ${{ item.unit }}
            network: ${{ item.network }}
            floor: ${{ item.floor }}
