package httpapi

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/nomad"
)

const readsLogs = "read-logs in the job's namespace"

// namespaceRule is a namespace block of an ACL policy, as Nomad has parsed it. Its capabilities include those
// that its "policy" stands for.
type namespaceRule struct {
	// Name may have asterisks.
	Name         string
	Capabilities []string
}

// mayReadLogs fails unless Nomad would give the caller the logs of an allocation in a namespace. Nomad checks that
// right only for an allocation that it still has. So this reads the token's own policies, which every token may.
func (a *authorizer) mayReadLogs(r *http.Request, namespace string) error {
	var self api.ACLToken
	// A workload identity has no such token, and has its policies listed like any other.
	if a.getJSON(r, "/v1/acl/token/self", &self) == nil && self.Type == "management" {
		return nil
	}
	var policies []api.ACLPolicyListStub
	switch err := a.getJSON(r, "/v1/acl/policies", &policies); {
	case nomad.HTTPStatus(err) == http.StatusBadRequest && nomad.SaysNoACLs(err):
		return nil
	case nomad.HTTPStatus(err) != 0:
		return denialError(readsLogs)
	case err != nil:
		return err
	}
	rules, err := nomad.Each(r.Context(), policies, func(_ context.Context, listed api.ACLPolicyListStub) ([]namespaceRule, error) {
		var policy struct {
			RulesJSON struct{ Namespaces []namespaceRule }
		}
		err := a.getJSON(r, "/v1/acl/policy/"+url.PathEscape(listed.Name), &policy)
		return policy.RulesJSON.Namespaces, err
	})
	if err != nil {
		return explainDenial(err, readsLogs)
	}
	// Nomad takes read-fs for read-logs, since the logs are files.
	granted := capabilitiesIn(namespace, slices.Concat(rules...))
	if slices.Contains(granted, "deny") || !slices.Contains(granted, "read-logs") && !slices.Contains(granted, "read-fs") {
		return denialError(readsLogs)
	}
	return nil
}

func (a *authorizer) getJSON(r *http.Request, endpoint string, out any) error {
	answer, err := a.get(r, "", endpoint)
	if err != nil {
		return err
	}
	return json.Unmarshal(answer.body, out)
}

// capabilitiesIn returns those of all rules with the name that fits a namespace best. That is its own name, or else
// the pattern with the most characters besides asterisks, and of several such the first in the alphabet.
func capabilitiesIn(namespace string, rules []namespaceRule) []string {
	byName := map[string][]string{}
	for _, rule := range rules {
		byName[rule.Name] = append(byName[rule.Name], rule.Capabilities...)
	}
	if own, found := byName[namespace]; found {
		return own
	}
	var best []string
	most := -1
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if fixed := len(name) - strings.Count(name, "*"); nomad.NamespaceMatches(name, namespace) && fixed > most {
			best, most = byName[name], fixed
		}
	}
	return best
}
