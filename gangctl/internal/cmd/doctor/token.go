package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

const policyFix = `If this is the controller's token, give it the policy in examples/config/controller-policy.hcl: ` +
	`"nomad acl policy apply caravan-controller controller-policy.hcl".`

func isDenied(err error) bool {
	return nomad.HTTPStatus(err) == http.StatusForbidden || err != nil && strings.Contains(err.Error(), api.PermissionDeniedErrorContent)
}

// checkToken checks the token's rights. It returns false if the token has none, since no other check
// can work then.
func (e *checker) checkToken(ctx context.Context) bool {
	const check = "token"
	var token api.ACLToken
	err := get(ctx, e.nomad, "", "/v1/acl/token/self", &token)
	if token.AccessorID == jobspec.NoACLsAccessor || nomad.SaysNoACLs(err) {
		e.aclsOff = true
		e.add(levelOK, check, "ACLs are off.", "")
		return true
	}
	rights := e.requiredRights(ctx)
	missingCount := 0
	for _, r := range rights {
		switch err := r.probe(); {
		case isDenied(err):
			missingCount++
			r.missing = true
		case err != nil && nomad.HTTPStatus(err) != http.StatusNotFound && !errors.As(err, &api.ErrCASConflict{}):
			e.add(levelWarning, check, fmt.Sprintf("The right %s could not be checked: %v.", r.name, err), "Run this again when Nomad is well.")
		}
	}
	if missingCount == len(rights) {
		e.add(levelError, check, "The token is missing, unknown or expired, or has none of the rights that Caravan needs.", "Set NOMAD_TOKEN or -token. "+policyFix)
		return false
	}
	e.reportMissingRights(rights)
	if err == nil && token.Type == "client" && !e.mayHave(ctx, &token, grantsLifecycle) {
		e.add(levelError, check, "The token lacks alloc-lifecycle, without which no gang can be rolled back or restarted.", policyFix)
	}
	if err == nil && token.Type == "client" && !e.mayHave(ctx, &token, grantsLogs) {
		e.add(levelWarning, check, "The token lacks read-logs, without which the history keeps no output of failed members.", policyFix)
	}
	if token.ExpirationTime != nil {
		e.add(levelWarning, check, fmt.Sprintf("The token expires at %s.", token.ExpirationTime.UTC().Format("2006-01-02 15:04 MST")),
			"If it is the controller's, create one without -ttl.")
	}
	e.passUnlessFound(check, "The token has the rights that the controller needs.")
	return true
}

func (e *checker) reportMissingRights(rights []*right) {
	var order []string
	namespaces := map[string][]string{}
	for _, r := range rights {
		if r.missing {
			if namespaces[r.name] == nil {
				order = append(order, r.name)
			}
			namespaces[r.name] = append(namespaces[r.name], r.namespace)
		}
	}
	for i, name := range order {
		if namespaces[name][0] != "" {
			order[i] += " in namespace " + joinFirstFew(namespaces[name])
		}
	}
	if len(order) > 0 {
		e.add(levelError, "token", "The token lacks "+strings.Join(order, "; ")+".", policyFix)
	}
}
