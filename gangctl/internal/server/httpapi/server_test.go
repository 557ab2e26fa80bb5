package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/jobspec"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// newServer leads, and has a stand-in for Nomad that lists a namespace and refuses all else.
func newServer(t *testing.T) *Server {
	client, err := api.NewClient(&api.Config{Address: serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/namespaces" {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, `[{"Name": "default"}]`)
	})})
	require.NoError(t, err)
	none := http.NotFoundHandler()
	return &Server{Anonymous: client, Leading: func() *loop.Controller { return new(loop.Controller) }, Metrics: none, Dashboard: none,
		DashboardConfig: func() config.Dashboard { return config.Dashboard{} }}
}

// ask returns the status and the text of the answer to "METHOD PATH BODY".
func ask(s *Server, request string) string {
	parts := append(strings.SplitN(request, " ", 3), "")
	w := httptest.NewRecorder()
	s.Handler().ServeHTTP(w, httptest.NewRequest(parts[0], parts[1], strings.NewReader(parts[2])))
	return fmt.Sprint(w.Code, " ", w.Body)
}

func TestARefusalNamesTheRight(t *testing.T) {
	s := newServer(t)
	held := fmt.Sprintf(`{"ID": "a", "Constraints": [{"LTarget": %q, "Operand": "is_set"}]}`, jobspec.HoldAttribute)
	for request, right := range map[string]string{
		"GET /v1/jobs":                             "read-job in some namespace",
		"GET /v1/queues":                           "read-job in some namespace",
		"GET /v1/usage?namespace=lab":              "read-job in the namespace",
		"GET /v1/job?id=a":                         "read-job in the namespace",
		"GET /v1/gpus":                             "node read",
		"GET /v1/gpu-use":                          "node read",
		`POST /v1/job/update?id=a {"priority": 1}`: "submit-job",
		"POST /v1/plan " + held:                    "submit-job",
	} {
		assert.Contains(t, ask(s, request), "403 permission denied: this needs a Nomad token with "+right, request)
	}
}

func TestAnUpdateThatWouldDoNothingIsRefused(t *testing.T) {
	s := newServer(t)
	for body, cause := range map[string]string{
		`{"walltime": "2h", "priority": 1}`: `unknown field "walltime"`,
		`{}`:                                "it changes nothing",
		`null`:                              "it changes nothing",
	} {
		assert.Regexp(t, "^400 .*"+cause, ask(s, "POST /v1/job/update?id=a "+body))
	}
}

func TestAStandbySaysWhyItCannotForward(t *testing.T) {
	s, address := newServer(t), ""
	s.Leading = func() *loop.Controller { return nil }
	s.LeaderAddress = func(context.Context) (string, error) { return address, nil }
	assert.Equal(t, "503 no controller leads just now\n", ask(s, "GET /v1/jobs"))

	address = serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "[]") })
	assert.Equal(t, "200 []", ask(s, "GET /v1/jobs"))

	address = strings.Replace(address, "http:", "https:", 1)
	assert.Regexp(t, "^503 .*can't reach it: tls: ", ask(s, "GET /v1/jobs"))
}
