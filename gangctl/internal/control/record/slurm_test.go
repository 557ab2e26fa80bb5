package record

import (
	"fmt"
	"sync"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/nomad/nomadtest"
)

func takeIDs(t *testing.T, s *SlurmStore, count int64) int64 {
	first, err := s.TakeIDs(t.Context(), count)
	assert.NoError(t, err)
	return first
}

func TestIDsAreConsecutiveUntilAnotherControllerLeads(t *testing.T) {
	_, store := newVariableServer(t)
	leader, next := store.Slurm(), int64(1)
	for _, count := range []int64{1, 1, 99, 1, 50001, 1, 1} {
		require.Equal(t, next, takeIDs(t, leader, count))
		next += count
	}
	assert.InDelta(t, next+spareIDs/2, takeIDs(t, store.Slurm(), 1), spareIDs/2)
}

func TestControllersThatAllThinkTheyLeadShareNoID(t *testing.T) {
	store := NewStore(nomad.New(nomadtest.Client(nomadtest.New(1, 1, 1))), api.DefaultNamespace)
	controllers := []*SlurmStore{store.Slurm(), store.Slurm(), store.Slurm()}
	var given sync.Map
	var submitters sync.WaitGroup
	for i := range int64(300) {
		submitters.Go(func() {
			count := 1 + i%7*20
			first := takeIDs(t, controllers[i%3], count)
			for id := first; id < first+count; id++ {
				_, twice := given.LoadOrStore(id, true)
				assert.False(t, twice, id)
			}
		})
	}
	submitters.Wait()
	stored, err := store.Slurm().Secret(t.Context())
	require.NoError(t, err)
	for _, controller := range controllers {
		assert.Equal(t, stored, *controller.secret.Load())
	}
}

func TestIDsNeverStartAfresh(t *testing.T) {
	const mend = `set its item json to {"version":1,"next":N}`
	for text, want := range map[string]string{
		"": mend, "{": mend, `{"version":1}`: mend, `{"version":1,"next":-4}`: mend, `{"version":1,"next":9223372036854775807}`: mend,
		fmt.Sprintf(`{"version":%d,"next":7}`, slurmVersion+1): "upgrade it",
	} {
		server, store := newVariableServer(t)
		takeIDs(t, store.Slurm(), 1)
		if server.put(slurmIDsPath, api.VariableItems{variableItem: text}); text == "" {
			delete(server.stored, slurmIDsPath)
		}
		next := store.Slurm()
		_, err := next.TakeIDs(t.Context(), 1)
		require.ErrorContains(t, err, want, text)

		server.put(slurmIDsPath, api.VariableItems{variableItem: `{"version":1,"next":5000}`})
		require.EqualValues(t, 5000, takeIDs(t, next, 1))
	}
}

func TestADamagedSecretIsNotReplaced(t *testing.T) {
	server, store := newVariableServer(t)
	server.put(slurmSecretPath, api.VariableItems{variableItem: `{"version":1,"secret":"c2hvcnQ="}`})
	_, err := store.Slurm().TakeIDs(t.Context(), 1)
	require.ErrorContains(t, err, "its secret has 5 bytes, not 32; an operator must restore it")
	require.Len(t, server.stored, 1)
}
