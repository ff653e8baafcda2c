package cutonce_test

import data.cutonce

floor(value, roles) := {
	"tool": "ads.set_ecpm_floor",
	"args": {"floor": value},
	"caller": {"id": "agent", "roles": roles},
	"risk": "reversible",
}

disable(group) := {
	"tool": "ads.disable_group",
	"args": {"groupId": group},
	"caller": {"id": "agent", "roles": []},
	"risk": "destructive",
}

test_an_ordinary_floor_meets_no_objection if {
	cutonce.decision == {} with input as floor(10, [])
}

test_a_high_floor_needs_approval if {
	cutonce.decision.gate == "approve" with input as floor(10.5, [])
}

test_the_strictest_objection_wins if {
	cutonce.decision.gate == "deny" with input as floor(50, ["auditor"])
}

test_an_auditor_may_read if {
	cutonce.decision == {} with input as object.union(floor(1, ["auditor"]), {"tool": "ads.list_ad_units", "risk": "read"})
}

test_only_a_contracted_group_is_protected if {
	cutonce.decision.gate == "deny" with input as disable("g2")
	cutonce.decision == {} with input as disable("g1")
}
