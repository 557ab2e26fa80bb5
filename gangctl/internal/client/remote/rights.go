package remote

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/nomad"
)

// LacksAllocExec reports whether the user's token is sure to lack alloc-exec in a namespace. Nomad checks
// that right only for an allocation that exists, so this reads the token's policies. In doubt it says no.
func (c *Client) LacksAllocExec(ctx context.Context, namespace string) bool {
	token, err := c.OwnToken(ctx)
	if err != nil || token == nil || token.Type != "client" {
		return false
	}
	policies, query := c.Nomad.API().ACLPolicies(), func() *api.QueryOptions { return new(api.QueryOptions).WithContext(ctx) }
	// A client token is shown its own policies, with those of its roles.
	own, _, err := policies.List(query())
	if err != nil || len(own) == 0 {
		return false
	}
	var rules []namespaceRule
	for _, stub := range own {
		policy, _, err := policies.Info(stub.Name, query())
		if err != nil {
			return false
		}
		more, ok := readNamespaceRules(policy.Rules)
		if !ok {
			return false
		}
		rules = append(rules, more...)
	}
	return !slices.ContainsFunc(closestRules(rules, namespace), func(rule namespaceRule) bool {
		return rule.Policy == "write" || slices.Contains(rule.Capabilities, "alloc-exec")
	})
}

// namespaceRule is a namespace block of an ACL policy.
type namespaceRule struct {
	Pattern      string   `hcl:"name,label"`
	Policy       string   `hcl:"policy,optional"`
	Capabilities []string `hcl:"capabilities,optional"`
	Rest         hcl.Body `hcl:",remain"`
}

// readNamespaceRules reads a policy in HCL or JSON. It fails on the spellings that only Nomad's older HCL allows.
func readNamespaceRules(text string) (rules []namespaceRule, ok bool) {
	file, problems := hclsyntax.ParseConfig([]byte(text), "", hcl.InitialPos)
	if problems.HasErrors() {
		file, problems = hcljson.Parse([]byte(text), "")
	} else if file.Body.(*hclsyntax.Body).Attributes["namespace"] != nil {
		return nil, false
	}
	var policy struct {
		Namespaces []namespaceRule `hcl:"namespace,block"`
		Rest       hcl.Body        `hcl:",remain"`
	}
	ok = !problems.HasErrors() && !gohcl.DecodeBody(file.Body, nil, &policy).HasErrors()
	return policy.Namespaces, ok
}

// closestRules returns the rules that can apply to a namespace: those with its very name, or else those
// whose wildcards stand for the fewest characters.
func closestRules(rules []namespaceRule, namespace string) (closest []namespaceRule) {
	least := math.MaxInt
	for _, rule := range rules {
		if !nomad.NamespaceMatches(rule.Pattern, namespace) {
			continue
		}
		distance := len(namespace) - len(strings.ReplaceAll(rule.Pattern, "*", ""))
		if rule.Pattern == namespace {
			distance = -1
		}
		if distance < least {
			least, closest = distance, nil
		}
		if distance == least {
			closest = append(closest, rule)
		}
	}
	return closest
}
