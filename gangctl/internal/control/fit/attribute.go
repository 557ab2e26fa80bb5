package fit

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

// value is one side of a device constraint. Only values of the same kind can be compared.
type value struct {
	// kind is "text", "bool", "number", or the base unit of a number that has one.
	kind   string
	text   string
	number float64
}

const deviceIDs = "${device.ids}"

// device is a GPU as a device block sees it. NVIDIA's plugin offers the GPUs of one model on a node
// as one group, named after the model, and a block that is written for it must keep its meaning.
// Nomad itself names our device groups by UUID.
type device struct {
	*nomad.GPU
	node *nomad.Node
	// converted says that the block is for NVIDIA's plugin.
	converted bool
}

// groupIDs is what NVIDIA's plugin has in ${device.ids}.
func (d device) groupIDs() string {
	var uuids []string
	for i := range d.node.GPUs {
		if other := &d.node.GPUs[i]; other.Model == d.Model {
			uuids = append(uuids, other.UUID)
		}
	}
	return strings.Join(uuids, ",")
}

// meets evaluates a constraint. Nomad tests one on ${device.ids} twice: on the list of the group's
// IDs, and then on each ID, which it puts on the right whichever side the jobspec has it on.
func (m *matcher) meets(k *api.Constraint, d device) bool {
	if k.LTarget != deviceIDs && k.RTarget != deviceIDs {
		return m.compare(k.LTarget, k.Operand, k.RTarget, d, "")
	}
	if m.namesUUID(k.LTarget, k.Operand, k.RTarget, d) {
		return true
	}
	ids, other := d.groupIDs(), k.RTarget
	if k.LTarget != deviceIDs {
		other = k.LTarget
	}
	named, _ := resolveDevice(other, d, ids)
	return m.compare(k.LTarget, k.Operand, k.RTarget, d, ids) && m.holds(named, k.Operand, textValue(d.UUID), true, true)
}

// likes evaluates an affinity, which Nomad tests on the group alone.
func (m *matcher) likes(a *api.Affinity, d device) bool {
	if !d.converted || a.LTarget != deviceIDs && a.RTarget != deviceIDs {
		return m.compare(a.LTarget, a.Operand, a.RTarget, d, d.UUID)
	}
	return m.namesUUID(a.LTarget, a.Operand, a.RTarget, d) || m.compare(a.LTarget, a.Operand, a.RTarget, d, d.groupIDs())
}

// namesUUID reports whether a rule on ${device.ids} holds for the GPU's own UUID, where that is
// enough. For a converted block it is with "=" and "regexp", with which Nomad's two tests would
// rule out the very GPU that the jobspec names.
func (m *matcher) namesUUID(left, operator, right string, d device) bool {
	enough := !d.converted || slices.Contains([]string{"=", "==", "is", api.ConstraintRegex}, operator)
	return enough && m.compare(left, operator, right, d, d.UUID)
}

// compare evaluates a rule, with ids in the place of ${device.ids}.
func (m *matcher) compare(left, operator, right string, d device, ids string) bool {
	l, hasLeft := resolveDevice(left, d, ids)
	r, hasRight := resolveDevice(right, d, ids)
	return m.holds(l, operator, r, hasLeft, hasRight)
}

func (m *matcher) holds(l value, operator string, r value, hasLeft, hasRight bool) bool {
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
		order := cmp.Or(cmp.Compare(l.text, r.text), cmp.Compare(l.number, r.number))
		return hasLeft && hasRight && l.kind == r.kind && ordered(operator, order)
	case api.ConstraintVersion, api.ConstraintSemver:
		if l.kind == "number" && l.number == math.Trunc(l.number) {
			l = textValue(strconv.Itoa(int(l.number)))
		}
	}
	return l.kind == "text" && r.kind == "text" && m.text(l.text, operator, r.text)
}

func textValue(text string) value { return value{kind: "text", text: text} }

func resolveDevice(target string, d device, ids string) (value, bool) {
	switch target {
	case "${device.model}":
		return textValue(d.Model), true
	case deviceIDs:
		return textValue(ids), true
	case "${device.vendor}":
		return textValue(names.Vendor), true
	case "${device.type}":
		if d.converted {
			return textValue(names.NvidiaType), true
		}
		return textValue(names.DeviceType(d.SliceMilli)), true
	}
	if name, ok := strings.CutPrefix(target, "${device.attr."); ok {
		return attributeValue(d.Attribute(strings.TrimSuffix(name, "}")))
	}
	if strings.HasPrefix(target, "${") {
		return value{}, false
	}
	return literalValue(target), true
}

func attributeValue(attribute any, unit string) (value, bool) {
	switch a := attribute.(type) {
	case string:
		return textValue(a), true
	case bool:
		return value{kind: "bool", text: strconv.FormatBool(a)}, true
	case int64:
		return quantity(float64(a), unit)
	case float64:
		return quantity(a, unit)
	}
	return value{}, false
}

func literalValue(literal string) value {
	digits := strings.TrimRightFunc(literal, func(r rune) bool { return unicode.IsLetter(r) || r == '/' })
	if number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64); err == nil {
		if v, ok := quantity(number, literal[len(digits):]); ok {
			return v
		}
	}
	if truth, err := strconv.ParseBool(literal); err == nil {
		return value{kind: "bool", text: strconv.FormatBool(truth)}
	}
	return textValue(literal)
}

// units has those that Nomad knows, each as an amount of its base unit. Their case matters.
var units = func() map[string]value {
	all := map[string]value{
		"": {kind: "number", number: 1}, "MHz": {kind: "Hz", number: 1e6}, "GHz": {kind: "Hz", number: 1e9},
		"mW": {kind: "mW", number: 1}, "W": {kind: "mW", number: 1e3}, "kW": {kind: "mW", number: 1e6},
		"MW": {kind: "mW", number: 1e9}, "GW": {kind: "mW", number: 1e12},
	}
	for _, base := range []string{"B", "B/s"} {
		all["k"+base] = value{kind: base, number: 1000}
		for i, prefix := range []string{"K", "M", "G", "T", "P", "E"} {
			all[prefix+base] = value{kind: base, number: math.Pow(1000, float64(i+1))}
			all[prefix+"i"+base] = value{kind: base, number: math.Pow(1024, float64(i+1))}
		}
	}
	return all
}()

// quantity converts a number to its base unit, if Nomad knows the unit.
func quantity(number float64, unit string) (value, bool) {
	v, known := units[unit]
	v.number *= number
	return v, known
}
