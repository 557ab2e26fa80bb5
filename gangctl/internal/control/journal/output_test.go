package journal

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/journal/journaltest"
	"caravan/gangctl/internal/nomad/nomadtest"
)

func TestOutputIsReadAgainForItsLastLinesAndARefusalIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type answer struct {
			status int
			text   string
		}
		var logs atomic.Pointer[answer]
		client := variablesOver(transport(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: logs.Load().status, Body: io.NopCloser(strings.NewReader(logs.Load().text))}, nil
		}))
		database := &journaltest.Database{}
		j := New(Options{
			Variables: variablesOver(nomadtest.New(1, 1, 1)), Namespace: api.DefaultNamespace, Logs: client, History: database, Log: hclog.NewNullLogger(),
		})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go j.Run(ctx)
		fail := func(first, later answer) {
			logs.Store(&first)
			j.output.add(outputRequest{Attempt: history.Attempt{Members: []history.Member{{AllocID: "a"}}}, Task: "main", Asked: time.Now()})
			time.Sleep(outputSettles / 2)
			logs.Store(&later)
			time.Sleep(time.Minute)
		}
		kept := func() string { return string(database.All().Attempts[0].Members[0].Stderr) }

		refusal := answer{http.StatusInternalServerError, "Permission denied"}
		fail(refusal, refusal)
		assert.Contains(t, j.Health().Problem, "give the controller's token read-logs")
		require.Empty(t, database.All().Attempts)

		fail(answer{http.StatusOK, "before the purge"}, answer{http.StatusNotFound, ""})
		assert.Equal(t, "before the purge", kept())
		assert.Empty(t, j.Health().Problem)

		fail(answer{http.StatusOK, "start"}, answer{http.StatusOK, "start" + strings.Repeat(".", outputBytes)})
		assert.Equal(t, strings.Repeat(".", outputBytes), kept())
		assert.Zero(t, j.Health().Backlog)
	})
}
