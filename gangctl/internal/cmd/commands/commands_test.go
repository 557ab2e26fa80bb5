package commands

import (
	"context"
	"errors"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/report"
)

const declared = `
variable "count" { default = 1 }
variable "name" { type = string }
variable "args" { type = list(string) }
variables { labels = {} }
job "train" {}`

func merged(t *testing.T, jobspec, line string) (string, error) {
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{"two.hcl": "count = 2\nunused = 0", "three.json": `{"count": 3}`, "bad.hcl": "\ncount = two"} {
		require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	}
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	file := jobFileFlags(flags)
	require.NoError(t, flags.Parse(strings.Fields(line)))
	text, err := file.variables.merge(t.Context(), "job.hcl", jobspec)
	return strings.Join(strings.Fields(text), " "), err
}

func TestVariablesOverrideEachOtherAsInNomad(t *testing.T) {
	t.Setenv("NOMAD_VAR_count", "9")
	for line, want := range map[string]string{
		``:                                       `count = "9"`,
		`-var-file two.hcl`:                      `count = 2`,
		`-var-file two.hcl -var-file three.json`: `count = 3`,
		`-var count=4 -var-file two.hcl`:         `count = "4"`,
		`-var count=4 -var count=5`:              `count = "5"`,
		`-var args=["a"] -var labels={a=1}`:      `args = ["a"] count = "9" labels = { a = 1 }`,
		`-var name=["${a}"]`:                     `count = "9" name = "[\"$${a}\"]"`,
	} {
		got, err := merged(t, declared, line)
		require.NoError(t, err, line)
		assert.Equal(t, want, got, line)
	}
}

func TestABadVariableIsNamed(t *testing.T) {
	for line, want := range map[string]string{
		"-var cuont=2":       `-var cuont: the jobspec has no such variable; the nearest is "count"`,
		"-var args=a":        `-var args: "a" is not a list or a map`,
		"-var-file bad.hcl":  "bad.hcl:2,",
		"-var-file none.hcl": "none.hcl: no such file",
	} {
		_, err := merged(t, declared, line)
		assert.ErrorContains(t, err, want)
	}
	_, err := merged(t, `{"ID": "train"}`, "-var count=2")
	assert.ErrorContains(t, err, "the jobspec has no variables")
	_, err = merged(t, "\njob {", "-var count=2")
	assert.ErrorContains(t, err, "job.hcl:2,")
}

// refusal returns what a command says that fails before it makes any request.
func refusal(ctx context.Context, t *testing.T, command cli.Command, in io.Reader, line string) string {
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
		{Update(), "train", "", "give -walltime, -priority or -queue"},
		{Cancel(), "", "", "name a job"},
		{Run(), "-", "{}", "the job has no ID"},
		{Plan(), "-", strings.Repeat("#", maxJobFile+1), "larger than 4 MiB"},
	} {
		assert.Contains(t, refusal(t.Context(), t, c.command, strings.NewReader(c.in), c.line), c.want)
	}
}

func TestAnInterruptEndsTheWaitForAJobspec(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	silent, writer := io.Pipe()
	defer writer.Close()
	assert.Contains(t, refusal(ctx, t, Run(), silent, "-"), "interrupted while reading -")
}

func TestAJobspecThatReadsFilesGetsTheWayRound(t *testing.T) {
	err := parseError("ddp.hcl", errors.New(`input.hcl:4,2-7: Call to function "file" failed: filesystem function disabled.`))
	assert.ErrorContains(t, err, "ddp.hcl:4,2-7")
	assert.ErrorContains(t, err, "nomad job run -output")
}

func TestAJobsTextStaysText(t *testing.T) {
	const hostile = "a\x1b[2J\n\tb"
	job := report.Job{ID: hostile, Reason: hostile, Warnings: []string{hostile}, Members: []report.Member{{Group: hostile}}}
	var out strings.Builder
	require.NoError(t, showJob(&out, &job))
	require.NoError(t, showJobs(&out, []report.Job{job}))
	out.WriteString(progress(&job))
	assert.Equal(t, 11, strings.Count(out.String(), "a [2J  b"), out.String())
	assert.NotContains(t, out.String(), "\x1b")
}
