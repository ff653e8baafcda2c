# A second opinion on the ads example. Every objection that applies is collected, and the strictest is the answer.
package cutonce

strictness := {"preview": 1, "confirm": 2, "approve": 3, "deny": 4}

objections contains {"gate": "deny", "reason": "Callers with the role `auditor` may only read."} if {
	"auditor" in input.caller.roles
	input.risk != "read"
}

objections contains {"gate": "deny", "reason": "This group is under contract and cannot be disabled."} if {
	input.tool == "ads.disable_group"
	input.args.groupId in data.contracted_groups
}

objections contains {"gate": "approve", "reason": "A floor above 10 needs a person's approval."} if {
	input.tool == "ads.set_ecpm_floor"
	input.args.floor > 10
}

# An undefined decision denies, so having no objection must be said.
default decision := {}

decision := max({[strictness[objection.gate], objection] | some objection in objections})[1]
