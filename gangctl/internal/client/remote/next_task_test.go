package remote

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/report"
)

func TestATaskAskerKnowsWhetherARequestMayHaveBeenCarriedOut(t *testing.T) {
	serve := func(handle http.HandlerFunc) string {
		server := httptest.NewServer(handle)
		t.Cleanup(server.Close)
		return server.URL
	}
	closed := httptest.NewServer(nil)
	closed.Close()
	dies := serve(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	refuses := serve(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", http.StatusForbidden) })
	answers := serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(`{"index":7}`)) })
	nomad, err := api.NewClient(&api.Config{Address: refuses})
	require.NoError(t, err)
	for _, c := range []struct {
		addresses        []string
		mayPass, inDoubt bool
	}{
		{[]string{closed.URL}, true, false},
		{[]string{refuses}, false, false},
		{[]string{dies}, true, true},
		{[]string{dies, refuses}, false, true},
		{[]string{dies, answers}, false, false},
	} {
		asker := New(Options{Nomad: nomad, HTTP: &http.Client{Transport: &http.Transport{}}, Address: strings.Join(c.addresses, ",")}).TaskAsker()
		_, mayPass, _ := asker.NextTask(t.Context(), report.TaskDone{})
		assert.Equal(t, c.mayPass, mayPass, c)
		assert.Equal(t, c.inDoubt, asker.MayHaveReached(), c)
	}
}
