package leader

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// fakeTransport is a transport that answers at once, with one status for reads and one for writes.
type fakeTransport struct {
	read, write int
	address     string
	requests    int
}

func (a *fakeTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if a.requests++; a.requests > 1000 {
		<-r.Context().Done() // The fake clock stands still while a loop spins.
		return nil, io.EOF
	}
	w := httptest.NewRecorder()
	w.Header().Set("X-Nomad-Index", "5")
	w.Header().Set("X-Nomad-LastContact", "0")
	if r.Method == http.MethodGet {
		w.WriteHeader(a.read)
	} else {
		w.WriteHeader(a.write)
	}
	fmt.Fprintf(w, `{"ModifyIndex": 5, "Items": {"address": %q}}`, a.address)
	return w.Result(), nil
}

func (a *fakeTransport) candidate(t *testing.T, log io.Writer) Candidate {
	client, err := api.NewClient(&api.Config{Address: "http://127.0.0.1", HttpClient: &http.Client{Transport: a}})
	require.NoError(t, err)
	return Candidate{API: client, Namespace: "default", Log: hclog.New(&hclog.LoggerOptions{Output: log})}
}

func TestACampaignPausesWhateverNomadAnswers(t *testing.T) {
	for _, a := range []*fakeTransport{
		{read: http.StatusNotFound, write: http.StatusNotFound},
		{read: http.StatusNotFound, write: http.StatusConflict},
		{read: http.StatusOK, write: http.StatusConflict},
		{read: http.StatusOK, write: http.StatusInternalServerError},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			var log strings.Builder
			_, err := a.candidate(t, &log).Campaign(ctx)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Less(t, a.requests, 100, "%+v", a)
			assert.Equal(t, a.write != http.StatusConflict, strings.Contains(log.String(), "could not take the lock"), "%+v", a)
		})
	}
}

func TestADamagedLockNamesNoLeaderAndIsTaken(t *testing.T) {
	var log strings.Builder
	candidate := (&fakeTransport{read: http.StatusOK, write: http.StatusOK, address: "{not an address"}).candidate(t, &log)
	address, err := report.LeaderAddress(t.Context(), nomad.New(candidate.API), "default")
	require.NoError(t, err)
	assert.Empty(t, address)
	_, err = candidate.Campaign(t.Context())
	require.NoError(t, err)
	assert.Contains(t, log.String(), "something other than an address")
}
