package fit

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/nomad"
)

// rule is the condition of a constraint or of an affinity. Each side is a literal, or a variable
// such as "${meta.rack}".
type rule struct{ left, operator, right string }

func constraintRule(c *api.Constraint) rule { return rule{c.LTarget, c.Operand, c.RTarget} }

func affinityRule(a *api.Affinity) rule { return rule{a.LTarget, a.Operand, a.RTarget} }

// Resolve returns what one side of a constraint stands for on a node. A literal stands for itself.
// found is false for a variable that the node doesn't have.
func Resolve(side string, node *nomad.Node) (value string, found bool) {
	name, isVariable := strings.CutPrefix(side, "${")
	if !isVariable {
		return side, true
	}
	name = strings.TrimSuffix(name, "}")
	switch scope, key, _ := strings.Cut(name, "."); scope {
	case "attr":
		value, found = node.Attributes[key]
		return value, found
	case "meta":
		value, found = node.Meta[key]
		return value, found
	}
	switch name {
	case "node.unique.id":
		return node.ID, true
	case "node.unique.name":
		return node.Name, true
	case "node.datacenter":
		return node.Datacenter, true
	case "node.class":
		return node.NodeClass, true
	case "node.pool":
		return node.NodePool, true
	}
	return "", false
}

// matcher evaluates rules as Nomad does. It is safe for concurrent use, and its zero value is ready.
type matcher struct {
	// regexps maps a pattern to its *regexp.Regexp, which is nil if the pattern is invalid.
	regexps sync.Map
}

// nodeMeets reports whether a rule holds for a node. distinct_hosts and distinct_property hold for
// every node here, and become a sched.Limit.
func (m *matcher) nodeMeets(node *nomad.Node, r rule) bool {
	left, hasLeft := Resolve(r.left, node)
	right, hasRight := Resolve(r.right, node)
	switch r.operator {
	case api.ConstraintDistinctHosts, api.ConstraintDistinctProperty:
		return true
	case api.ConstraintAttributeIsSet:
		return hasLeft
	case api.ConstraintAttributeIsNotSet:
		return !hasLeft
	case "!=", "not":
		return left != right
	case "=", "==", "is":
		return hasLeft && hasRight && left == right
	case "<", "<=", ">", ">=":
		return hasLeft && hasRight && orderMeets(r.operator, compareNumbersOrText(left, right))
	}
	return hasLeft && hasRight && m.textMeets(left, r.operator, right)
}

// compareNumbersOrText compares two values as integers if both are, else as floats if both are, and
// else as text.
func compareNumbersOrText(left, right string) int {
	leftInt, leftErr := strconv.ParseInt(left, 10, 64)
	rightInt, rightErr := strconv.ParseInt(right, 10, 64)
	if leftErr == nil && rightErr == nil {
		return cmp.Compare(leftInt, rightInt)
	}
	leftFloat, leftErr := strconv.ParseFloat(left, 64)
	rightFloat, rightErr := strconv.ParseFloat(right, 64)
	if leftErr == nil && rightErr == nil {
		return cmp.Compare(leftFloat, rightFloat)
	}
	return cmp.Compare(left, right)
}

// orderMeets reports whether the result of a comparison such as cmp.Compare meets an operator.
func orderMeets(operator string, order int) bool {
	switch operator {
	case "<":
		return order < 0
	case "<=":
		return order <= 0
	case ">":
		return order > 0
	case ">=":
		return order >= 0
	case "!=", "not":
		return order != 0
	case "", "=", "==", "is":
		return order == 0
	}
	return false
}

// textMeets evaluates the operators on text, which mean the same for nodes and for devices.
func (m *matcher) textMeets(left, operator, right string) bool {
	switch operator {
	case api.ConstraintRegex:
		return m.matchesRegexp(right, left)
	case api.ConstraintVersion:
		return meetsVersion(left, right)
	case api.ConstraintSemver:
		return meetsSemver(left, right)
	case api.ConstraintSetContains, api.ConstraintSetContainsAll:
		have := splitList(left)
		return !slices.ContainsFunc(splitList(right), func(item string) bool { return !slices.Contains(have, item) })
	case api.ConstraintSetContainsAny:
		have := splitList(left)
		return slices.ContainsFunc(splitList(right), func(item string) bool { return slices.Contains(have, item) })
	}
	return false
}

func (m *matcher) matchesRegexp(pattern, text string) bool {
	stored, found := m.regexps.Load(pattern)
	if !found {
		stored, _ = regexp.Compile(pattern) // An invalid pattern matches nothing, as in Nomad.
		m.regexps.Store(pattern, stored)
	}
	compiled := stored.(*regexp.Regexp)
	return compiled != nil && compiled.MatchString(text)
}

// matchesGlob matches text against a pattern in which only "*" is special.
func (m *matcher) matchesGlob(pattern, text string) bool {
	return m.matchesRegexp("^"+strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")+"$", text)
}

// meetsVersion evaluates the operator "version", under which a prerelease meets no bound that is a release.
func meetsVersion(have, bounds string) bool {
	v, err := version.NewVersion(have)
	if err != nil {
		return false
	}
	constraints, err := version.NewConstraint(bounds)
	return err == nil && constraints.Check(v)
}

// meetsSemver evaluates the operator "semver", under which a prerelease is ordered like any other version.
func meetsSemver(have, bounds string) bool {
	v, err := version.NewVersion(have)
	if err != nil {
		return false
	}
	for _, term := range splitList(bounds) {
		number := strings.TrimLeft(term, "<>=!")
		operator := strings.TrimSuffix(term, number)
		bound, err := version.NewSemver(strings.TrimSpace(number))
		if err != nil || !orderMeets(operator, v.Compare(bound)) {
			return false
		}
	}
	return true
}

// splitList returns the items of a comma-separated list, without the spaces around them.
func splitList(list string) []string {
	items := strings.Split(list, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}
