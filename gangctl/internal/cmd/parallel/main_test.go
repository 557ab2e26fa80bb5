package parallel

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/member/step"
)

const testTimeout = time.Minute

// TestMain lets steps run this binary as gangctl parallel, by the name $NESTED.
func TestMain(m *testing.M) {
	if os.Getenv("NESTED") != "" {
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		status := Command().Run(ctx, cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}, os.Args[1:])
		stop()
		os.Exit(status)
	}
	os.Exit(m.Run())
}

type outcome struct {
	out, err string
	status   int
}

// call is one run of the command.
type call struct {
	env   step.Env
	stdin string
}

func (c call) runIn(ctx context.Context, args ...string) outcome {
	ctx, cancel := context.WithTimeout(ctx, testTimeout)
	defer cancel()
	self, _ := os.Executable()
	env := step.Env{"PATH=" + os.Getenv("PATH"), "NESTED=" + self}.With(c.env...)
	var out, errs bytes.Buffer
	status := invoke(ctx, cli.Streams{In: strings.NewReader(c.stdin), Out: &out, Err: &errs}, args, env)
	return outcome{out.String(), errs.String(), status}
}

func (c call) run(args ...string) outcome { return c.runIn(context.Background(), args...) }

func (c call) runInBackground(ctx context.Context, args ...string) <-chan outcome {
	done := make(chan outcome, 1)
	go func() { done <- c.runIn(ctx, args...) }()
	return done
}

func run(args ...string) outcome { return call{}.run(args...) }

func numbers(n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintln(&b, i+1)
	}
	return b.String()
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// column returns one field of every entry of a job log.
func column(t *testing.T, path string, index int) []string {
	var values []string
	for _, line := range strings.Split(strings.TrimSuffix(read(t, path), "\n"), "\n")[1:] {
		values = append(values, strings.Split(line, "\t")[index])
	}
	return values
}

// awaitFile is shell text that waits for a file.
func awaitFile(path string) string { return "until [ -e " + path + " ]; do sleep 0.02; done" }

// barrier is shell text that waits until n steps have run it, which shows that they run at once.
func barrier(t *testing.T, n int) string {
	dir := t.TempDir()
	return fmt.Sprintf("touch %s/$$; until [ $(ls %s | wc -l) -ge %d ]; do sleep 0.02; done", dir, dir, n)
}

func isNonEmptyFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Size() > 0
}

func requireFile(t *testing.T, path string) {
	require.Eventually(t, func() bool { return isNonEmptyFile(path) }, testTimeout, 10*time.Millisecond)
}

// requireEnded checks the process whose ID a step wrote to a file.
func requireEnded(t *testing.T, pidFile string) {
	pid, err := strconv.Atoi(strings.TrimSpace(read(t, pidFile)))
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return syscall.Kill(pid, 0) != nil || bytes.Contains(stat, []byte(") Z "))
	}, testTimeout, 10*time.Millisecond)
}

func temp(t *testing.T, name string) string { return filepath.Join(t.TempDir(), name) }

func awkwardValues() []string {
	return []string{
		"a b", "it's", "", `"x`, "t\tb", "é", "*", "'", "a'", "''a", "~", "a=b", "$HOME", "`id`", "$(id)", "{}", "{#}",
		`back\slash`, "-n", " lead", "trail ", "#", "!", ";", "&", "|", "\xff\xfe", "${x}", "{{",
	}
}
