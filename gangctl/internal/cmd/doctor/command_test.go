package doctor_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/doctor"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

type finding struct {
	Level, Check, Message, Fix string
	Nodes                      []string
}

// run runs the command on the sound cluster with some changes, and returns its output and exit status.
func run(t *testing.T, changes []change, flags ...string) (string, int) {
	c := soundCluster()
	for _, change := range changes {
		change(c)
	}
	var out, errOut strings.Builder
	status := doctor.Command().Run(t.Context(), cli.Streams{Out: &out, Err: &errOut}, append(c.serve(t), flags...))
	require.Empty(t, errOut.String())
	return out.String(), status
}

func findingsOf(t *testing.T, changes ...change) []finding {
	output, status := run(t, changes, "-json")
	var found []finding
	require.NoError(t, json.Unmarshal([]byte(output), &found), output)
	hasError := slices.ContainsFunc(found, func(f finding) bool { return f.Level == "error" })
	require.Equal(t, hasError, status == 1, "it exits with 1 only after an error")
	return found
}

// scenario is a cluster, and all that one check must say of it.
type scenario struct {
	name    string
	changes []change
	// want has a regexp for each finding, in order, on "LEVEL: MESSAGE [NODES] FIX".
	want []string
}

func given(name string, changes ...change) scenario { return scenario{name: name, changes: changes} }

func (s scenario) says(want ...string) scenario {
	s.want = want
	return s
}

func testCheck(t *testing.T, check string, scenarios ...scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			var got []string
			for _, f := range findingsOf(t, s.changes...) {
				if f.Check == check {
					got = append(got, fmt.Sprintf("%s: %s %v %s", f.Level, f.Message, f.Nodes, f.Fix))
				}
			}
			require.Len(t, got, len(s.want))
			for i, want := range s.want {
				assert.Regexp(t, "^"+want, got[i])
			}
		})
	}
}

func checksAndLevels(found []finding) (all []string) {
	for _, f := range found {
		all = append(all, f.Check+" "+f.Level)
	}
	return all
}

func TestASoundClusterPassesEveryCheck(t *testing.T) {
	require.Equal(t, []string{"nomad ok", "token ok", "rules ok", "controller ok", "plugins ok", "versions ok", "gpus ok", "hardware ok", "limits ok"},
		checksAndLevels(findingsOf(t)))
}

func TestNothingMoreIsCheckedWithoutNomadOrRightsOrNodes(t *testing.T) {
	require.Equal(t, []string{"nomad error"}, checksAndLevels(findingsOf(t, withAnswer("/v1/status/leader", ""))))
	require.Equal(t, []string{"nomad ok", "token error"}, checksAndLevels(findingsOf(t, withUnknownToken)))
	require.Equal(t, []string{"nomad ok", "token ok", "rules ok", "controller ok", "nodes error"},
		checksAndLevels(findingsOf(t, func(c *cluster) { c.nodes = nil })))
}

func TestTheTextNamesAFindingOnceWithItsFirstNodes(t *testing.T) {
	changes := []change{withAttributes(attributes{names.NodeAttrUVM: "it is \x1b[2Jmissing"})}
	for i := range 10 {
		node := soundNode(fmt.Sprint("down", i))
		node.Status = api.NodeStatusDown
		changes = append(changes, withNode(node))
	}
	output, status := run(t, changes)
	assert.Equal(t, 1, status)
	assert.Regexp(t, `(?m)^warning +nodes +The node is down.*\n +On: down0, (down\d, ){6}down7 and 2 more\n +Fix: Start its Nomad client`, output)
	assert.Contains(t, output, "\nErrors: 1. Warnings: 1.\n")
	assert.NotContains(t, output, "\x1b", "a node's text must not steer the terminal")
}

func TestNomad(t *testing.T) {
	testCheck(t, "nomad",
		given("a leader").says("ok: .*its leader is 127.0.0.1:4647"),
		given("no leader", withAnswer("/v1/status/leader", "")).says("error: .*no leader.*majority"),
		given("a client without servers", refusing(http.StatusInternalServerError, "/status/leader")).says("error: .*no leader"),
		given("something else at the address", refusing(http.StatusBadRequest, "/")).says("error: Nomad doesn't answer.*NOMAD_ADDR"),
	)
}

func TestController(t *testing.T) {
	testCheck(t, "controller",
		given("a leader").says("ok: A controller leads"),
		given("none", withController(nil)).says("error: No controller leads, or it can't be reached.*CARAVAN_ADDR"),
		given("only a standby", withController(&report.Health{OK: true})).says("error: No controller leads, though one runs"),
		given("one that is cut off", withController(&report.Health{Leader: true, Problem: "no events"})).says("error: .*not healthy: no events"),
	)
}

func TestRules(t *testing.T) {
	const configPath = "/v1/operator/scheduler/configuration"
	team := func(limits api.NamespaceCapabilities) change {
		return withAnswer("/v1/namespaces", []api.Namespace{{Name: "default"}, {Name: "team", Capabilities: &limits}})
	}
	rejecting := withAnswer(configPath, api.SchedulerConfigurationResponse{SchedulerConfig: &api.SchedulerConfiguration{RejectJobRegistration: true}})
	const forbids = "warning: No Caravan job can start in namespace team, .*enabled_task_drivers"
	testCheck(t, "rules",
		given("ours is enabled", team(api.NamespaceCapabilities{EnabledTaskDrivers: []string{"docker", names.Driver}})).says("ok"),
		given("another is disabled", team(api.NamespaceCapabilities{DisabledTaskDrivers: []string{"raw_exec"}})).says("ok"),
		given("only another is enabled", team(api.NamespaceCapabilities{EnabledTaskDrivers: []string{"docker"}})).says(forbids),
		given("ours is disabled", team(api.NamespaceCapabilities{DisabledTaskDrivers: []string{names.Driver}})).says(forbids),
		given("registrations are rejected", rejecting).says("error: reject_job_registration is on.*set-config"),
		given("the scheduler's config can't be read", refusing(http.StatusForbidden, configPath)).says(),
	)
}

func TestState(t *testing.T) {
	stored := func(path, text string) change {
		return withAnswer("/v1/var/"+path, api.Variable{ModifyIndex: 1, Items: api.VariableItems{"json": text}})
	}
	testCheck(t, "state",
		given("nothing is stored").says(),
		given("readable usage", stored("caravan/usage", `{"version": 1, "totals": []}`)).says(),
		given("damaged usage", stored("caravan/usage", `{"vers`)).says("warning: The variable caravan/usage can't be read.*keeps a copy"),
		given("a newer workload", stored("caravan/workload", `{"version": 99}`)).says("warning: The variable caravan/workload .*one release"),
		given("a kept copy", withAnswer("/v1/vars", []api.VariableMetadata{{Path: "caravan/damaged/usage-7"}})).
			says("warning: .*kept copies: caravan/damaged/usage-7.*nomad var purge"),
		given("no right to read it", refusing(http.StatusForbidden, "/v1/var")).says(),
	)
}
