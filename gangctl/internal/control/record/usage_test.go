package record

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/nomad"
)

// variableServer stands in for Nomad's variables, with their limit on size.
type variableServer struct {
	sync.Mutex
	stored map[string]*api.Variable
	index  uint64
	// writesLeft fails every write once it is 0.
	writesLeft int
}

func newVariableServer(t *testing.T) (*variableServer, *Store) {
	v := &variableServer{stored: map[string]*api.Variable{}, writesLeft: -1}
	server := httptest.NewServer(v)
	t.Cleanup(server.Close)
	client, err := api.NewClient(&api.Config{Address: server.URL})
	require.NoError(t, err)
	return v, NewStore(nomad.New(client), "default")
}

func (v *variableServer) put(path string, items api.VariableItems) {
	v.index++
	v.stored[path] = &api.Variable{Path: path, Items: items, ModifyIndex: v.index}
}

func (v *variableServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v.Lock()
	defer v.Unlock()
	path := strings.TrimPrefix(r.URL.Path, "/v1/var/")
	if r.Method == http.MethodPut {
		var in api.Variable
		if json.NewDecoder(r.Body).Decode(&in) != nil || len(variableItem+in.Items[variableItem]) > 64<<10 || v.writesLeft == 0 {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		v.writesLeft--
		v.put(path, in.Items)
	}
	var answer any = v.stored[path]
	if path == "/v1/vars" {
		answer = slices.DeleteFunc(slices.Collect(maps.Values(v.stored)), func(o *api.Variable) bool {
			return !strings.HasPrefix(o.Path, r.URL.Query().Get("prefix"))
		})
	} else if v.stored[path] == nil {
		w.WriteHeader(http.StatusNotFound)
	}
	_ = json.NewEncoder(w).Encode(answer) // The client reports a broken answer.
}

// largeUsage has 1,000 queues with long names, and figures that don't compress.
func largeUsage(seed uint64, pairs int) Usage {
	random := rand.New(rand.NewPCG(seed, 0))
	usage := Usage{Version: usageVersion, At: time.Unix(int64(seed), 0).UTC(), Recent: map[string]float64{}}
	for i := range pairs {
		queue := fmt.Sprintf("department-of-vision-%016x", uint64(i%1000)*0x9e3779b97f4a7c15)
		usage.Recent[queue] = random.Float64()
		usage.Totals = append(usage.Totals, UsageTotal{
			Queue: queue, Namespace: fmt.Sprint("team-", i), Since: time.Unix(1e9, random.Int64N(1e18)).UTC(),
			BookedGPUHours: random.Float64(), UsedGPUHours: random.Float64(),
		})
	}
	return usage
}

func saveUsage(t *testing.T, store *Store, usage Usage) (keptAt string) {
	t.Helper()
	keptAt, err := store.SaveUsage(t.Context(), usage)
	require.NoError(t, err)
	requireUsage(t, store, usage)
	return keptAt
}

func requireUsage(t *testing.T, store *Store, want Usage) {
	t.Helper()
	got, err := store.LoadUsage(t.Context())
	require.NoError(t, err)
	require.True(t, assert.ObjectsAreEqual(want, got), "the usage of %s differs from the one of %s", got.At, want.At)
}

func TestTheReleasedUsageOpensAndGrows(t *testing.T) {
	v, store := newVariableServer(t)
	v.put(usagePath, api.VariableItems{variableItem: fixture(t, "usage-v1")})
	released, err := store.LoadUsage(t.Context())
	require.NoError(t, err)
	assert.Empty(t, saveUsage(t, store, released))
	assert.JSONEq(t, fixture(t, "usage-v1"), v.stored[usagePath].Items[variableItem], "the release must still read a usage that fits")

	assert.Empty(t, saveUsage(t, store, largeUsage(1, 20000)))
	t.Logf("20,000 pairs take %d variables", len(v.stored))
	assert.Empty(t, saveUsage(t, store, released))
}

func TestPagedUsageOpens(t *testing.T) {
	v, store := newVariableServer(t)
	var variables map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(fixture(t, "usage-v2")), &variables))
	for path, content := range variables {
		v.put(path, api.VariableItems{variableItem: strings.Trim(string(content), `"`)})
	}
	usage, err := store.LoadUsage(t.Context())
	require.NoError(t, err)
	assert.JSONEq(t, fixture(t, "usage-v1"), encode(t, usage))
}

func TestASaveThatBreaksOffLeavesTheUsageBefore(t *testing.T) {
	v, store := newVariableServer(t)
	before := largeUsage(1, 2000)
	saveUsage(t, store, before)
	for writes := range len(v.stored) {
		v.writesLeft = writes
		_, err := store.SaveUsage(t.Context(), largeUsage(2, 2000))
		require.Error(t, err)
		requireUsage(t, store, before)
	}
	v.writesLeft = -1
	assert.Empty(t, saveUsage(t, store, largeUsage(3, 2000)))
}

func TestADamagedStatisticIsKeptAndReplaced(t *testing.T) {
	learned := Workload{Version: workloadVersion, Seen: 7, Learned: []byte(`{"version":1}`)}
	for _, items := range []api.VariableItems{
		{variableItem: "{"}, {variableItem: "null"}, {"other": "text"}, {variableItem: `{"version":1,"at":3,"seen":"x"}`},
		{variableItem: `{"version":1,"totals":0,"learned":{"version":1,"shapes":[[-1]]}}`},
	} {
		v, store := newVariableServer(t)
		v.put(usagePath, items)
		v.put(workloadPath, items)
		usage, err := store.LoadUsage(t.Context())
		require.ErrorAs(t, err, new(*Unreadable), items)
		assert.Zero(t, usage)

		assert.Equal(t, items, v.stored[saveUsage(t, store, largeUsage(1, 1))].Items)
		keptAt, err := store.SaveWorkload(t.Context(), learned)
		require.NoError(t, err)
		assert.Equal(t, items, v.stored[keptAt].Items)
		keptAt, err = store.SaveWorkload(t.Context(), learned)
		require.NoError(t, err)
		assert.Empty(t, keptAt)
	}
}

func TestDamagedPagesAreKept(t *testing.T) {
	v, store := newVariableServer(t)
	saveUsage(t, store, largeUsage(1, 2000))
	second := v.stored[usagePath+"/a/1"].Items
	delete(v.stored, usagePath+"/a/0")
	_, err := store.LoadUsage(t.Context())
	require.ErrorContains(t, err, "its page caravan/usage/a/0 is missing")
	v.put(usagePath+"/a/0", second)
	_, err = store.LoadUsage(t.Context())
	require.ErrorContains(t, err, "unpack its pages")
	assert.Equal(t, second, v.stored[saveUsage(t, store, largeUsage(2, 2000))+"/a/1"].Items)
}

func TestANewerStatisticIsLeftAlone(t *testing.T) {
	v, store := newVariableServer(t)
	v.writesLeft = 0
	v.put(usagePath, api.VariableItems{variableItem: `{"version":3,"set":{}}`})
	_, err := store.SaveUsage(t.Context(), Usage{})
	require.ErrorIs(t, err, ErrNewer)
	for _, newer := range []string{`{"version":2}`, `{"version":1,"learned":{"version":2}}`} {
		v.put(workloadPath, api.VariableItems{variableItem: newer})
		_, err = store.SaveWorkload(t.Context(), Workload{Learned: []byte(`{"version":1}`)})
		require.ErrorIs(t, err, ErrNewer)
	}
}
