package remote

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func forbid(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }

func TestAMemberWaitsForALeaderButTakesARefusal(t *testing.T) {
	var asked atomic.Int32
	ticket, err := connect(t, forbid, func(w http.ResponseWriter, _ *http.Request) {
		if asked.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, `{"id": 7}`)
	}).SlurmKey(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 7, ticket.ID)

	_, err = connect(t, forbid, forbid).SlurmKey(t.Context())
	assert.ErrorContains(t, err, "403")
}

func TestAJobGetsTheAddressThatAnsweredFirst(t *testing.T) {
	const gone = "http://127.0.0.1:0"
	client := connect(t, forbid, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"id": 7, "controllers": ["https://standby.example.com", %q]}`, gone)
	})
	answering := client.addresses[0]
	client.addresses = []string{gone, answering}
	_, err := client.SlurmTicket(t.Context(), 1)
	require.NoError(t, err)
	assert.Equal(t, answering+","+gone+",https://standby.example.com", client.ControllerAddresses())
}
