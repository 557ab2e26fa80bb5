package ha_test

import (
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

const teamQueues = `
queue "red"  { namespaces = ["red"] }
queue "blue" { namespaces = ["blue"] }
`

// teams is a cluster with ACLs and mTLS, two controllers, and a running gang of the team red.
type teams struct {
	// red and blue may write in their namespaces, and reader may read red's. Blue may read nodes.
	red, blue, reader string
	gang              *job
}

func TestSecureCluster(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 2), ACL: true, TLS: true, NoController: true})
	for _, name := range []string{"red", "blue"} {
		_, err := c.API.Namespaces().Register(&api.Namespace{Name: name}, nil)
		require.NoError(t, err)
	}
	s := teams{
		red:    c.Token("red", `namespace "red" { policy = "write" }`),
		blue:   c.Token("blue", "namespace \"blue\" { policy = \"write\" }\nnode { policy = \"read\" }"),
		reader: c.Token("reader", `namespace "red" { policy = "read" }`),
	}
	addSecureController(c)
	s.gang = newJob(t, as(c, "red", s.red), "red-secret", 2, `meta={gang_queue="red"}`).submit().waitRuns(1)
	addSecureController(c)

	c.Together(map[string]harness.Subtest{
		"a caller needs a certificate":       needsCertificate,
		"a caller sees what the token may":   s.seesOwnJobs,
		"a change needs the right to submit": s.changesNeedSubmit,
	})
	// This gives blue a job with the name that it must not see above.
	c.Run("meta and a copied job forge nothing", s.forgesNothing)

	harness.Stop(c.Controller())
	s.gang.undisturbed()
	newJob(t, as(c, "blue", s.blue), "under-the-second-controller", 2).submit().waitRuns(1).finish()
	s.gang.finish()
}

func as(c *harness.Cluster, namespace, token string) *harness.Cluster {
	return c.In(namespace).WithEnv("NOMAD_TOKEN=" + token)
}

func addSecureController(c *harness.Cluster) {
	ca := c.APIConfig().TLSConfig.CACert
	pair := filepath.Join(filepath.Dir(ca), "global-client-nomad")
	controller := c.AddController(harness.ControllerSpec{
		Config: teamQueues,
		Args:   []string{"-http-cert", pair + ".pem", "-http-key", pair + "-key.pem", "-http-client-ca", ca},
	})
	controller.Address = strings.Replace(controller.Address, "http:", "https:", 1)
}

func get(t *testing.T, tls *api.TLSConfig, url, token string) (status int, body string, err error) {
	client := &http.Client{Transport: http.DefaultTransport.(*http.Transport).Clone()}
	defer client.CloseIdleConnections()
	require.NoError(t, api.ConfigureTLS(client, tls))
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	request.Header.Set("X-Nomad-Token", token)
	response, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

func needsCertificate(t *testing.T, c *harness.Cluster) {
	tls := c.APIConfig().TLSConfig
	for i, want := range []string{`"leader":true`, `"leader":false`} {
		url := c.Controllers[i].Address + "/v1/health"
		_, _, err := get(t, &api.TLSConfig{CACert: tls.CACert}, url, "")
		require.Error(t, err)
		_, body, err := get(t, tls, url, "")
		require.NoError(t, err)
		assert.Contains(t, body, want)
	}
}

// The second controller follows, and so forwards each request with the caller's token.
func (s teams) seesOwnJobs(t *testing.T, c *harness.Cluster) {
	const theJob, unknown = "/v1/job?namespace=red&id=red-secret", "00000000-0000-0000-0000-000000000000"
	type call struct {
		token, path  string
		status       int
		shows, hides string
	}
	calls := []call{
		{s.reader, theJob, http.StatusOK, `"running"`, ""},
		{s.reader, "/v1/jobs", http.StatusOK, "red-secret", ""},
		{s.reader, "/v1/usage", http.StatusOK, `"red"`, ""},
		{s.reader, "/v1/gpus", http.StatusForbidden, "", "GPU-"},
		{s.blue, theJob, http.StatusForbidden, "", "running"},
		{s.blue, "/v1/jobs?namespace=red", http.StatusForbidden, "", "red-secret"},
		{s.blue, "/v1/jobs?namespace=*", http.StatusOK, "[", "red-secret"},
		{s.blue, "/v1/usage", http.StatusOK, "[", `"red"`},
		{s.blue, "/v1/gpus", http.StatusOK, `"milli":100`, "red-secret"},
		{"", "/metrics", http.StatusOK, "caravan_", "red-secret"},
	}
	for _, path := range []string{theJob, "/v1/jobs", "/v1/gpus", "/v1/queues", "/v1/usage", "/v1/gpu-use"} {
		calls = append(calls, call{"", path, http.StatusForbidden, "", "red"}, call{unknown, path, http.StatusForbidden, "", "red"})
	}
	for _, controller := range c.Controllers {
		for _, call := range calls {
			status, body, err := get(t, c.APIConfig().TLSConfig, controller.Address+call.path, call.token)
			require.NoError(t, err)
			assert.Equal(t, call.status, status, "%s of %s: %s", call.path, controller.Name, body)
			assert.Contains(t, body, call.shows, call.path)
			if call.hides != "" {
				assert.NotRegexp(t, `\b`+regexp.QuoteMeta(call.hides), body, call.path)
			}
		}
	}
}

func (s teams) changesNeedSubmit(t *testing.T, c *harness.Cluster) {
	update := func(token string, change ...string) harness.Result {
		args := append([]string{"update", "-controller", c.Controllers[1].Address}, change...)
		return as(c, "red", token).TryGangctl(append(args, s.gang.name)...)
	}
	for _, token := range []string{s.reader, s.blue} {
		assert.Contains(t, strings.ToLower(update(token, "-priority", "90").Stderr), "permission denied")
	}
	assert.Contains(t, update(s.red, "-queue", "blue").Stderr, `queue "blue"`)
	assert.Contains(t, c.In("red").Status(s.gang.name).JSON, `"priority": 50`)

	assert.Zero(t, update(s.red, "-priority", "70").Code)
	assert.Contains(t, c.In("red").Status(s.gang.name).JSON, `"priority": 70`)
}

func (s teams) forgesNothing(t *testing.T, c *harness.Cluster) {
	blue := as(c, "blue", s.blue)
	for name, meta := range map[string]string{"queue": `{gang_queue="red"}`, "hold": `{gang_admitted="true"}`} {
		newJob(t, blue, name, 2, "meta="+meta).submit()
		blue.WaitState(name, "invalid")
		assert.Empty(t, blue.Allocs(name))
	}

	// A copy has red's queue, pins, token and gate. It gets none of them, under the same ID or another.
	for _, copied := range []struct{ namespace, id, token string }{{"blue", s.gang.name, s.blue}, {"red", "copy", s.red}} {
		admitted := readJob(s.gang)
		require.Contains(t, admitted.Constraints[0].LTarget, "caravan-admitted:")
		admitted.Namespace, admitted.ID, admitted.Meta["gang_queue"] = &copied.namespace, &copied.id, "red"
		if copied.namespace == "red" {
			admitted.Meta["gang_queue"] = "blue"
		}
		_, _, err := c.API.Jobs().Register(admitted, &api.WriteOptions{Namespace: copied.namespace, AuthToken: copied.token})
		require.NoError(t, err)
		view := as(c, copied.namespace, copied.token)
		view.WaitStatus(copied.id, "to be held again, and hold nothing", func(status harness.Status) bool {
			return status.State == "invalid" && len(view.LiveAllocs(copied.id)) == 0
		})
	}
	assert.Len(t, s.gang.starts(), 2, "a copy ran its command")
}
