package doctor_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

func TestUnixUsers(t *testing.T) {
	keys := func(list string) change { return withAttributes(attributes{names.NodeAttrUserProofKeys: list}) }
	on := func(c *cluster) {
		c.health.UnixUsers = &report.UnixUsersHealth{PublicKey: "KEY"}
		c.answers["/v1/acl/token/self"] = api.ACLToken{Type: "management"}
		withAttributes(attributes{names.NodeAttrUserProofKeys: "OLD,KEY", names.NodeAttrSwitchesUser: "true"})(c)
	}
	docker := func(c *cluster) {
		c.nodes[0].Drivers["docker"], c.nodes[0].Drivers["qemu"] = &api.DriverInfo{Detected: true}, &api.DriverInfo{}
	}
	namespaces := func(team api.NamespaceCapabilities) change {
		ours := &api.NamespaceCapabilities{EnabledTaskDrivers: []string{names.Driver}}
		return withAnswer("/v1/namespaces", []api.Namespace{{Name: "default", Capabilities: ours}, {Name: "team", Capabilities: &team}})
	}
	const exec, holds = "note: Whoever has alloc-exec", "ok: Caravan jobs run as their owners"
	testCheck(t, "unix_users",
		given("off", keys(names.NoUserProofKeys)).says(),
		given("off, and a node wants proof", keys("KEY")).says(`error: .*the controller gives none.*\[n1\]`),
		given("no controller answers", keys("KEY"), withController(nil)).says(),
		given("on", on).says(exec, holds),
		given("no key", on, keys(names.NoUserProofKeys)).says(`error: .*can run as anybody.*\[n1\].*user_proof_keys = \["KEY"\]`, exec),
		given("another key", on, keys("OLD")).says("error: The driver has another key", exec),
		given("an old driver", on, keys("")).says("error: The driver is too old", exec),
		given("no root", on, withAttributes(attributes{names.NodeAttrSwitchesUser: "false"})).says("error: .*doesn't run as root", exec),
		given("no isolation", on, withAttributes(attributes{names.NodeAttrIsolation: "none"})).says("error: Tasks are not isolated", exec),
		given("no ACLs", on, withAnswer("/v1/acl/token/self", api.ACLToken{AccessorID: "acls-disabled"})).says("error: Nomad has no ACLs", exec),
		given("another driver", on, docker, namespaces(api.NamespaceCapabilities{})).says(`error: The driver "docker" .* in namespace team that`, exec),
		given("a forbidden driver", on, docker, namespaces(api.NamespaceCapabilities{DisabledTaskDrivers: []string{"docker"}})).says(exec, holds),
		given("dispatches", on, func(c *cluster) { c.health.UnixUsers.AllowDispatch = true }).says(exec, "warning: allow_dispatch is on"),
	)
}
