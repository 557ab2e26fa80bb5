package fit

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

const deviceIDsVariable = "${device.ids}"

// device is a GPU as one device block sees it.
//
// Our plugin offers each GPU as a device group of its own, named by its UUID. NVIDIA's plugin offers
// a node's GPUs of one model as one group, named by the model. A block that was written for that
// plugin must keep its meaning, so its rules are evaluated as if the GPU were in such a group.
type device struct {
	*nomad.GPU
	node *nomad.Node
	// forNvidiaPlugin says that the block was written for NVIDIA's plugin.
	forNvidiaPlugin bool
}

// sameModelUUIDs returns what ${device.ids} is under NVIDIA's plugin.
func (d device) sameModelUUIDs() string {
	var uuids []string
	for i := range d.node.GPUs {
		if other := &d.node.GPUs[i]; other.Model == d.Model {
			uuids = append(uuids, other.UUID)
		}
	}
	return strings.Join(uuids, ",")
}

// resolve returns what one side of a rule stands for on the device, with ids as ${device.ids}.
func (d device) resolve(side, ids string) (value typedValue, found bool) {
	switch side {
	case "${device.model}":
		return textValue(d.Model), true
	case deviceIDsVariable:
		return textValue(ids), true
	case "${device.vendor}":
		return textValue(names.Vendor), true
	case "${device.type}":
		if d.forNvidiaPlugin {
			return textValue(names.NvidiaType), true
		}
		return textValue(names.DeviceType(d.SliceMilli)), true
	}
	if name, isAttribute := strings.CutPrefix(side, "${device.attr."); isAttribute {
		return attributeValue(d.Attribute(strings.TrimSuffix(name, "}")))
	}
	if strings.HasPrefix(side, "${") {
		return typedValue{}, false
	}
	return literalValue(side), true
}

func (r rule) usesDeviceIDs() bool {
	return r.left == deviceIDsVariable || r.right == deviceIDsVariable
}

// deviceMeetsConstraint reports whether a constraint allows a GPU. Nomad tests a constraint on
// ${device.ids} twice: first on the list of the group's IDs, and then on each single ID, which it
// puts on the right whichever side the jobspec has the variable on.
func (m *matcher) deviceMeetsConstraint(d device, constraint *api.Constraint) bool {
	r := constraintRule(constraint)
	if !r.usesDeviceIDs() {
		return m.deviceMeets(d, r, "")
	}
	if m.selectsByUUID(d, r) {
		return true
	}
	ids, otherSide := d.sameModelUUIDs(), r.right
	if r.left != deviceIDsVariable {
		otherSide = r.left
	}
	other, _ := d.resolve(otherSide, ids)
	return m.deviceMeets(d, r, ids) && m.valuesMeet(other, r.operator, textValue(d.UUID), true, true)
}

// deviceMeetsAffinity reports whether an affinity applies to a GPU. Nomad tests an affinity only on
// the device group, and not on each ID.
func (m *matcher) deviceMeetsAffinity(d device, affinity *api.Affinity) bool {
	r := affinityRule(affinity)
	if !d.forNvidiaPlugin || !r.usesDeviceIDs() {
		return m.deviceMeets(d, r, d.UUID)
	}
	return m.selectsByUUID(d, r) || m.deviceMeets(d, r, d.sameModelUUIDs())
}

// selectsByUUID reports whether a rule on ${device.ids} holds for the GPU's own UUID. In a block for
// NVIDIA's plugin that counts only with "=" and "regexp", under which Nomad's two tests would rule
// out the very GPU that the jobspec names.
func (m *matcher) selectsByUUID(d device, r rule) bool {
	counts := !d.forNvidiaPlugin || slices.Contains([]string{"=", "==", "is", api.ConstraintRegex}, r.operator)
	return counts && m.deviceMeets(d, r, d.UUID)
}

// deviceMeets evaluates a rule once, with ids as ${device.ids}.
func (m *matcher) deviceMeets(d device, r rule, ids string) bool {
	left, hasLeft := d.resolve(r.left, ids)
	right, hasRight := d.resolve(r.right, ids)
	return m.valuesMeet(left, r.operator, right, hasLeft, hasRight)
}

func (m *matcher) valuesMeet(left typedValue, operator string, right typedValue, hasLeft, hasRight bool) bool {
	switch operator {
	case api.ConstraintDistinctHosts, api.ConstraintDistinctProperty:
		return true
	case api.ConstraintAttributeIsSet:
		return hasLeft
	case api.ConstraintAttributeIsNotSet:
		return !hasLeft
	case "!=", "not":
		if hasLeft != hasRight {
			return true
		}
		fallthrough
	case "=", "==", "is", "<", "<=", ">", ">=":
		order := cmp.Or(cmp.Compare(left.text, right.text), cmp.Compare(left.number, right.number))
		return hasLeft && hasRight && left.kind == right.kind && orderMeets(operator, order)
	case api.ConstraintVersion, api.ConstraintSemver:
		if left.kind == kindNumber && left.number == math.Trunc(left.number) {
			left = textValue(strconv.Itoa(int(left.number)))
		}
	}
	return left.kind == kindText && right.kind == kindText && m.textMeets(left.text, operator, right.text)
}
