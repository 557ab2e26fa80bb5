package jobs

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/jobfile"
	"caravan/gangctl/internal/report"
)

// runExpectingRefusal returns what a command says that fails before it makes any request.
func runExpectingRefusal(ctx context.Context, t *testing.T, command cli.Command, in io.Reader, line string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("%s %s asked for %s", command.Name, line, r.URL)
		w.WriteHeader(http.StatusBadRequest)
	}))
	defer server.Close()
	t.Setenv("NOMAD_ADDR", server.URL)
	t.Setenv("CARAVAN_ADDR", server.URL)
	var out strings.Builder
	assert.Equal(t, 1, command.Run(ctx, cli.Streams{In: in, Out: &out, Err: &out}, strings.Fields(line)), line)
	return out.String()
}

func TestBadInputIsRefusedAtOnce(t *testing.T) {
	for _, c := range []struct {
		command        cli.Command
		line, in, want string
	}{
		{Wait(), "-timeout -1s train", "", "-timeout is -1s"},
		{Logs(), "-tail -5 train", "", "-tail is -5"},
		{Exec(), "train -all", "", "-all needs a command"},
		{Update(), "train", "", "give -walltime, -priority, -queue or -max-parallel"},
		{Cancel(), "", "", "name a job"},
		{Cancel(), "-mine train", "", "but not both"},
		{Cancel(), "-state queued", "", "say whose jobs"},
		{Cancel(), "-mine -state failed", "", "queued, paused, starting, running, stopping, periodic, parameterized, invalid;"},
		{Cancel(), "-user= -state queued", "", "it is empty"},
		{Status(), "-state busy", "", "write one or more of queued"},
		{Status(), "-mine -user bob", "", "not both"},
		{Status(), "-user a -user b", "", "only once"},
		{Status(), "-mine train", "", "name no job"},
		{Pause(), "", "", "name a job"},
		{Run(), "-", "{}", "the job has no ID"},
		{Plan(), "-", strings.Repeat("#", jobfile.MaxSize+1), "larger than 4 MiB"},
	} {
		assert.Contains(t, runExpectingRefusal(t.Context(), t, c.command, strings.NewReader(c.in), c.line), c.want)
	}
}

func TestAnInterruptEndsTheWaitForAJobspec(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	silent, writer := io.Pipe()
	defer writer.Close()
	assert.Contains(t, runExpectingRefusal(ctx, t, Run(), silent, "-"), "interrupted while reading -")
}

func TestAJobsTextStaysText(t *testing.T) {
	const hostile = "a\x1b[2J\n\tb"
	job := report.Job{ID: hostile, Reason: hostile, Warnings: []string{hostile}, Members: []report.Member{{Group: hostile}}}
	var out strings.Builder
	require.NoError(t, showJob(&out, &job))
	require.NoError(t, showJobs(&out, []report.Job{job}))
	out.WriteString(statusLine(&job))
	assert.Equal(t, 11, strings.Count(out.String(), "a [2J  b"), out.String())
	assert.NotContains(t, out.String(), "\x1b")
}
