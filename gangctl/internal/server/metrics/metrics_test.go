package metrics

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/control/record"
)

func TestEachStopIsCountedByItsCause(t *testing.T) {
	m := New(func() *Gauges { return nil })
	for _, cause := range []record.Cause{record.PlacementFailed, record.PreparationFailed, record.RestartRequested, record.JobspecChanged} {
		m.Stopped(cause)
	}
	w := httptest.NewRecorder()
	m.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, line := range []string{"caravan_rollbacks_total 2", "caravan_requested_restarts_total 1", "caravan_failures_total 0"} {
		assert.Contains(t, w.Body.String(), "\n"+line+"\n")
	}
}
