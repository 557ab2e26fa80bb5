package gpustats

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func id(n int) string { return fmt.Sprintf("%08x-0000-0000-0000-000000000000", n) }

// newCache has a stand-in for Nomad in which node 1 answers and the others fail.
func newCache(t *testing.T) (*Cache, *atomic.Int32) {
	t.Helper()
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if r.URL.Query().Get("node_id") != id(1) {
			http.Error(w, "no path to node", http.StatusNotFound)
			return
		}
		fmt.Fprint(w, `{"DeviceStats": [
			{"Vendor": "nvidia", "Type": "gpu", "Name": "T4", "InstanceStats": {"x": {"Stats": {}}}},
			{"Vendor": "nvidia", "Type": "milligpu", "Name": "GPU-a", "InstanceStats": {"a1": {"Stats": {}}, "a2": {}, "a0": {"Stats": {"Attributes": {
				"GPU utilization": {"IntNumeratorVal": 40}, "Memory state": {"IntNumeratorVal": 512, "IntDenominatorVal": 1024}}}}}},
			{"Vendor": "nvidia", "Type": "milligpu_x10", "Name": "GPU-b", "InstanceStats": {"b0": {"Stats": {"Attributes": {"Model": {"StringVal": "T4"}}}}}}]}`)
	}))
	t.Cleanup(server.Close)
	client, err := api.NewClient(&api.Config{Address: server.URL})
	require.NoError(t, err)
	return New(client), &requests
}

func TestManyViewersCostOneRequestForEachNode(t *testing.T) {
	cache, requests := newCache(t)
	var viewers sync.WaitGroup
	for range 20 {
		viewers.Go(func() { assert.Len(t, cache.Nodes(t.Context(), []string{id(1), id(2)}), 2) })
	}
	viewers.Wait()
	require.EqualValues(t, 2, requests.Load())

	for _, e := range cache.entries {
		e.at = e.at.Add(-maxAge - time.Second)
	}
	cache.Nodes(t.Context(), []string{id(1)})
	require.EqualValues(t, 3, requests.Load())
	require.Len(t, cache.entries, 1)
}

func TestRoute(t *testing.T) {
	cache, requests := newCache(t)
	get := func(query string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		cache.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/?"+query, nil))
		return w
	}
	var many strings.Builder
	for n := range MaxNodes + 1 {
		many.WriteString("&node=" + id(n))
	}
	for _, query := range []string{"", "node=", "node=" + id(1)[:8], many.String()} {
		require.Equal(t, http.StatusBadRequest, get(query).Code)
	}
	require.Zero(t, requests.Load())
	require.JSONEq(t, `[{"uuid": "GPU-a", "percent": 40, "memory_used_mib": 512}, {"uuid": "GPU-b"}]`, get("node="+id(1)+"&node="+id(1)).Body.String())
}
