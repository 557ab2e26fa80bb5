package fit

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/nomad"
)

// Resolve returns the value on a node of one side of a constraint, and whether it has one.
func Resolve(target string, node *nomad.Node) (string, bool) {
	name, variable := strings.CutPrefix(target, "${")
	if !variable {
		return target, true
	}
	name = strings.TrimSuffix(name, "}")
	switch scope, key, _ := strings.Cut(name, "."); scope {
	case "attr":
		value, ok := node.Attributes[key]
		return value, ok
	case "meta":
		value, ok := node.Meta[key]
		return value, ok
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

// matcher evaluates constraints and affinities, and keeps the patterns that it has compiled.
type matcher struct {
	patterns map[string]*regexp.Regexp
}

func (m *matcher) node(left, operator, right string, node *nomad.Node) bool {
	l, hasLeft := Resolve(left, node)
	r, hasRight := Resolve(right, node)
	switch operator {
	case api.ConstraintDistinctHosts, api.ConstraintDistinctProperty:
		return true
	case api.ConstraintAttributeIsSet:
		return hasLeft
	case api.ConstraintAttributeIsNotSet:
		return !hasLeft
	case "!=", "not":
		return l != r
	case "=", "==", "is":
		return hasLeft && hasRight && l == r
	case "<", "<=", ">", ">=":
		return hasLeft && hasRight && ordered(operator, compareText(l, r))
	}
	return hasLeft && hasRight && m.text(l, operator, r)
}

// compareText compares as whole numbers if it can, then as numbers, and then as text.
func compareText(left, right string) int {
	li, errLeft := strconv.ParseInt(left, 10, 64)
	ri, errRight := strconv.ParseInt(right, 10, 64)
	if errLeft == nil && errRight == nil {
		return cmp.Compare(li, ri)
	}
	lf, errLeft := strconv.ParseFloat(left, 64)
	rf, errRight := strconv.ParseFloat(right, 64)
	if errLeft == nil && errRight == nil {
		return cmp.Compare(lf, rf)
	}
	return cmp.Compare(left, right)
}

// ordered reports whether the result of a comparison meets an operator.
func ordered(operator string, order int) bool {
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

// text evaluates the operators that nodes and devices share.
func (m *matcher) text(left, operator, right string) bool {
	switch operator {
	case api.ConstraintRegex:
		return m.matches(right, left)
	case api.ConstraintVersion:
		have, err := version.NewVersion(left)
		want, errWant := version.NewConstraint(right)
		return err == nil && errWant == nil && want.Check(have)
	case api.ConstraintSemver:
		return meetsSemver(left, right)
	case api.ConstraintSetContains, api.ConstraintSetContainsAll:
		have := items(left)
		return !slices.ContainsFunc(items(right), func(item string) bool { return !slices.Contains(have, item) })
	case api.ConstraintSetContainsAny:
		have := items(left)
		return slices.ContainsFunc(items(right), func(item string) bool { return slices.Contains(have, item) })
	}
	return false
}

func (m *matcher) matches(pattern, text string) bool {
	compiled, seen := m.patterns[pattern]
	if !seen {
		compiled, _ = regexp.Compile(pattern) // A bad pattern matches nothing, as in Nomad.
		m.patterns[pattern] = compiled
	}
	return compiled != nil && compiled.MatchString(text)
}

// glob matches text against a pattern in which only "*" is special.
func (m *matcher) glob(pattern, text string) bool {
	return m.matches("^"+strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")+"$", text)
}

// meetsSemver differs from a version constraint in that prereleases are ordered like any other.
func meetsSemver(have, wanted string) bool {
	v, err := version.NewVersion(have)
	if err != nil {
		return false
	}
	for _, term := range items(wanted) {
		number := strings.TrimLeft(term, "<>=!")
		bound, err := version.NewSemver(strings.TrimSpace(number))
		if err != nil || !ordered(strings.TrimSuffix(term, number), v.Compare(bound)) {
			return false
		}
	}
	return true
}

func items(set string) []string {
	parts := strings.Split(set, ",")
	for i := range parts {
		parts[i] = strings.TrimSpace(parts[i])
	}
	return parts
}
