package config

import (
	"path"
	"slices"
)

// Owners says how a token is turned into an owner. docs/owners.md describes it.
type Owners struct {
	// ByAccessor makes every token an owner of its own, whatever its name.
	ByAccessor bool
	// SharedNames are patterns of the names that the tokens of different people have.
	SharedNames []string
}

// UsesName reports whether the tokens with a name belong to one owner of that name.
func (o Owners) UsesName(name string) bool {
	return !o.ByAccessor && !slices.ContainsFunc(o.SharedNames, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // The pattern has been checked.
		return matches
	})
}

func (c *Config) readOwners(s *section) {
	from := "name"
	if get(s, "from", &from) && from != "name" && from != "accessor" {
		s.report("from", `from: %q is neither "name" nor "accessor"`, from)
	}
	c.Owners.ByAccessor = from == "accessor"
	get(s, "shared_names", &c.Owners.SharedNames)
	for _, pattern := range c.Owners.SharedNames {
		if _, err := path.Match(pattern, ""); err != nil {
			s.report("shared_names", `shared_names: %q is not a name, or a pattern such as "ci-*"`, pattern)
		}
	}
}
