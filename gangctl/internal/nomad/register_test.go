package nomad_test

import (
	"bytes"
	"io"
	"net/http"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
)

// racingWrite lets another write come between Nomad's check of a registration's index and its write.
type racingWrite func()

func (other racingWrite) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodPut && r.URL.Path == "/v1/jobs" {
		other()
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return nil, err
		}
		r.Body = io.NopCloser(bytes.NewReader(bytes.Replace(body, []byte(`"EnforceIndex":true`), []byte(`"EnforceIndex":null`), 1)))
	}
	return http.DefaultTransport.RoundTrip(r)
}

func TestReplacePutsBackWhatItOverwrote(t *testing.T) {
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 0), NoController: true})
	user, ctx := nomad.New(c.API), t.Context()
	version := func(id string, count int) *jobspec.Job {
		return jobtest.Read(t, jobtest.Held(id, jobtest.Group("g", count, jobtest.Task("t"))))
	}
	replace := func(id string, other func(jobspec.Key) error) *jobspec.Job {
		first := version(id, 1)
		require.NoError(t, user.Submit(ctx, first.Key, first.Raw, nil))
		current, err := user.Job(ctx, first.Key)
		require.NoError(t, err)
		transport := racingWrite(func() { require.NoError(t, other(first.Key)) })
		client, err := api.NewClient(&api.Config{Address: c.API.Address(), HttpClient: &http.Client{Transport: transport}})
		require.NoError(t, err)
		after, err := nomad.New(client).Replace(ctx, current, version(id, 2).Raw)
		require.NoError(t, err)
		return after
	}

	require.Equal(t, 2, replace("alone", func(jobspec.Key) error { return nil }).Spec.Size())
	require.True(t, replace("stopped", func(key jobspec.Key) error { return user.Stop(ctx, key, false) }).Stop)
	require.Nil(t, replace("purged", func(key jobspec.Key) error { return user.Stop(ctx, key, true) }))
	changed := replace("changed", func(key jobspec.Key) error { return user.Submit(ctx, key, version(key.ID, 3).Raw, nil) })
	require.Equal(t, 3, changed.Spec.Size())
}
