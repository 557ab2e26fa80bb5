package taskapi

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Real agents are in e2e/driver. This has the answers that they don't give on demand.
func TestNextWaitsFromTheLastAnswer(t *testing.T) {
	t.Chdir(t.TempDir())
	v := Variable{Namespace: "research", Path: "nomad/jobs/j", TaskDir: ".", Token: "secret"}
	require.Error(t, Check(v.TaskDir))
	require.NoError(t, os.Mkdir("secrets", 0o755))
	listener, err := net.Listen("unix", socketPath(v.TaskDir))
	require.NoError(t, err)
	require.NoError(t, Check(v.TaskDir))

	type exchange struct {
		waitsFrom   string
		status      int
		index, body string
		item, err   string
	}
	exchanges := make(chan exchange, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e := <-exchanges
		assert.Equal(t, []string{"/v1/var/nomad/jobs/j", "research", "secret", e.waitsFrom},
			[]string{r.URL.Path, r.FormValue("namespace"), r.Header.Get("X-Nomad-Token"), r.FormValue("index")})
		w.Header().Set("X-Nomad-Index", e.index)
		w.WriteHeader(e.status)
		fmt.Fprint(w, e.body)
	}))
	require.NoError(t, server.Listener.Close())
	server.Listener = listener
	server.Start()
	defer server.Close()

	for _, e := range []exchange{
		{status: http.StatusNotFound, index: "7"},
		{waitsFrom: "7", status: http.StatusInternalServerError, index: "9", body: "no leader", err: "no leader"},
		{waitsFrom: "7", status: http.StatusOK, index: "9", body: `{"Items"`, err: "JSON"},
		{waitsFrom: "7", status: http.StatusNotFound, err: "no index"},
		{waitsFrom: "7", status: http.StatusOK, index: "9", body: `{"Items": {"key": "value"}}`, item: "value"},
		{waitsFrom: "9", status: http.StatusNotFound, index: "12"},
	} {
		exchanges <- e
		items, err := v.Next(t.Context())
		assert.Equal(t, e.item, items["key"])
		if e.err == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, e.err)
		}
	}
}
