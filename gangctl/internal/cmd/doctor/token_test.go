package doctor_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
)

func withToken(token api.ACLToken) change { return withAnswer("/v1/acl/token/self", token) }

func withUnknownToken(c *cluster) {
	c.refuse = func(r *http.Request) int {
		if r.URL.Path == "/v1/status/leader" {
			return 0
		}
		return http.StatusForbidden
	}
}

const hasTheRights = "ok: The token has the rights"

func TestToken(t *testing.T) {
	token := func(c *cluster) {
		withToken(api.ACLToken{Type: "management"})(c)
		c.answers["/v1/namespace/default"] = api.Namespace{Name: "default"}
	}
	twoNamespaces := withAnswer("/v1/namespaces", []api.Namespace{{Name: "team"}})
	denying := func(requests ...string) change { return refusing(http.StatusForbidden, requests...) }
	const lacksSubmit = `error: The token lacks submit-job in namespace default\. `
	testCheck(t, "token",
		given("ACLs are off").says("ok: ACLs are off"),
		given("every right", token).says(hasTheRights),
		given("an unknown token", withUnknownToken).says("error: The token is missing, unknown or expired.*NOMAD_TOKEN"),
		given("one that expires", withToken(api.ACLToken{ExpirationTime: new(time.Date(2030, 5, 6, 7, 8, 0, 0, time.UTC))})).
			says("warning: The token expires at 2030-05-06 07:08 UTC.*-ttl"),
		given("no rights in the cluster", token, denying("/v1/nodes", "/v1/node/pool", "/v1/operator")).
			says(`error: The token lacks node read; node_pool read; operator read\. .*controller-policy.hcl`),
		given("read-only state", token, denying("PUT /v1/var/caravan/", "DELETE /v1/var/caravan/")).
			says(`error: The token lacks write on the variables caravan/\* in namespace default; destroy on the variables caravan/\* in namespace default\. `),
		given("no gates in two namespaces", token, twoNamespaces, denying("GET /v1/var/nomad/jobs/")).
			says(`error: The token lacks read on the variables nomad/jobs/\*/gang-gate in namespace default, team\. `),
		given("no jobs in one of two", token, twoNamespaces, denying("GET /v1/jobs?namespace=team")).
			says(`error: The token lacks list-jobs in namespace team\. `),
		given("it can't register", token, denying("PUT /v1/jobs")).says(lacksSubmit),
		given("it can't plan", token, denying("/plan")).says(lacksSubmit),
		given("it can't revert", token, denying("/revert")).says(lacksSubmit),
		given("it can't purge", token, denying("DELETE /v1/job/")).says(lacksSubmit),
		given("Nomad fails", token, refusing(http.StatusInternalServerError, "/v1/node/pool")).says("warning: The right node_pool read could not be checked"),
	)
}

func TestTheRightToUseAllocationsIsLookedForInThePolicies(t *testing.T) {
	policy := func(rules string) change { return withAnswer("/v1/acl/policy/p", api.ACLPolicy{Rules: rules}) }
	direct := withToken(api.ACLToken{Type: "client", Policies: []string{"p"}})
	byRole := withToken(api.ACLToken{Type: "client", Roles: []*api.ACLTokenRoleLink{{ID: "r"}}})
	role := withAnswer("/v1/acl/role/r", api.ACLRole{Policies: []*api.ACLRolePolicyLink{{Name: "p"}}})
	const (
		lacks     = "error: The token lacks alloc-lifecycle"
		lacksLogs = "warning: The token lacks read-logs.*controller-policy.hcl"
		variables = `variables { path "caravan/*" { capabilities = ["write"] } }`
	)
	testCheck(t, "token",
		given("the capabilities", direct, policy(`namespace "*" { capabilities = ["alloc-lifecycle", "read-logs"] }`)).says(hasTheRights),
		given("files for logs", direct, policy(`namespace "*" { capabilities = ["alloc-lifecycle", "read-fs"] }`)).says(hasTheRights),
		given("no logs", direct, policy(`namespace "*" { capabilities = ["alloc-lifecycle"] }`)).says(lacksLogs),
		given("other capabilities", direct, policy(`namespace "*" { capabilities = ["submit-job"] }`)).says(lacks, lacksLogs),
		given("the policy write", direct, policy("namespace \"*\" {\n policy = \"write\"\n}")).says(hasTheRights),
		given("write after a block", direct, policy(`namespace "*" { `+variables+` policy = "write" }`)).says(hasTheRights),
		given("write in JSON", direct, policy(`{"namespace": {"*": {"policy": "write"}}}`)).says(hasTheRights),
		given("write after a block in JSON", direct,
			policy(`{"namespace": {"*": {"variables": {"path": {"*": {"capabilities": ["read"]}}}, "policy": "write"}}}`)).says(hasTheRights),
		given("write on nodes only", direct, policy(`namespace "*" { policy = "read" `+variables+` } node { policy = "write" }`)).says(lacks, lacksLogs),
		given("write on nodes only in JSON", direct, policy(`{"namespace": {"*": {"policy": "read"}}, "node": {"policy": "write"}}`)).says(lacks, lacksLogs),
		given("a role that grants it", byRole, role, policy(`namespace "*" { policy = "write" }`)).says(hasTheRights),
		given("a role that doesn't", byRole, role, policy(`namespace "*" { policy = "read" }`)).says(lacks, lacksLogs),
		// What can't be read may grant it.
		given("a policy that can't be read", direct).says(hasTheRights),
		given("a role that can't be read", byRole).says(hasTheRights),
		given("a workload identity", withToken(api.ACLToken{Type: "client"})).says(hasTheRights),
	)
}
