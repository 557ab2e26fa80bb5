package gate_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/internal/gate"
)

func TestOnlyTheGateThatOfferedItsKeyCanReadASealedRoster(t *testing.T) {
	key, err := gate.NewKey()
	require.NoError(t, err)
	sealed, err := gate.Seal("the roster", "Unexpected response code: 500 (rpc error: "+key.Offer()+")")
	require.NoError(t, err)
	roster, err := key.Unseal(sealed)
	require.NoError(t, err)
	require.Equal(t, "the roster", string(roster))

	other, err := gate.NewKey()
	require.NoError(t, err)
	_, err = other.Unseal(sealed)
	require.ErrorContains(t, err, "unseal the roster")
	_, err = gate.Seal("the roster", "Task not running")
	require.EqualError(t, err, "the gate offered no key: Task not running")
}
