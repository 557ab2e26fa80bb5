package srun

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/member/batch"
	"caravan/gangctl/internal/member/peers/peerstest"
	"caravan/gangctl/internal/member/step"
	"caravan/gangctl/internal/slurmjob"
)

// These tests run whole jobs without Nomad. The test's own program is each member's command, and srun.

var key = bytes.Repeat([]byte{1}, 32)

type keyOnly struct{}

func (keyOnly) Key(context.Context) ([]byte, error) { return key, nil }
func (keyOnly) Status(context.Context) (batch.Status, error) {
	return batch.Status{}, errors.ErrUnsupported
}

func TestMain(m *testing.M) {
	name := filepath.Base(os.Args[0])
	if name != "srun" && name != "member" {
		os.Exit(m.Run())
	}
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if name == "srun" {
		os.Exit(Command().Run(ctx, cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}, os.Args[1:]))
	}
	result, err := batch.Run(ctx, batch.Options{Env: os.Environ(), Controller: keyOnly{}, Commands: []string{"srun"}, Stdout: os.Stdout, Stderr: os.Stderr})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(result.Status())
}

// job is job 7, on the nodes n1 and n2, each with two CPUs, 1000 MiB and the GPUs 4 and 6.
type job struct {
	t       *testing.T
	dir     string
	members []*exec.Cmd
	// log is the first member's own output.
	log bytes.Buffer
}

// prelude gives scripts "await FILE...", and "sorted COMMAND...", which also prints the command's status.
const prelude = `await() { for f; do until [ -e "$f" ]; do sleep 0.02; done; done; }; export -f await
sorted() { "$@" 2>&1 | sort; echo "status ${PIPESTATUS[0]}"; }
`

func start(t *testing.T, script string, edits ...func(*slurmjob.Job, *slurmjob.Private)) *job {
	t.Parallel()
	j := &job{t: t, dir: t.TempDir()}
	node := slurmjob.Node{Tasks: 2, CPUs: 2, MemoryMiB: 1000, GPUs: 2}
	public := slurmjob.Job{ID: 7, Nodes: []slurmjob.Node{node, node}, WorkDir: j.dir, Output: "out-%j", Umask: 0o22}
	private := slurmjob.Private{Script: "#!/bin/bash\n" + prelude + script, Env: []string{"PATH=/usr/bin:/bin", "SLURM_NTASKS=4", "LC_ALL=C"}}
	for _, edit := range edits {
		edit(&public, &private)
	}
	sealed, err := private.Seal(key)
	require.NoError(t, err)
	self, err := os.Executable()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	for rank, env := range peerstest.Gang(t, len(public.Nodes)) {
		env = env.With(slurmjob.EnvJob+"="+public.Encode(), fmt.Sprint(slurmjob.EnvNodeName, "=n", rank+1), "CUDA_VISIBLE_DEVICES=4,6",
			"NOMAD_SECRETS_DIR="+filepath.Join(env.Get("NOMAD_TASK_DIR"), "..", "secrets"), "GORACE=atexit_sleep_ms=0")
		for name, value := range sealed {
			env = append(env, name+"="+value)
		}
		member := exec.CommandContext(ctx, self)
		member.Args[0], member.Env = "member", env
		if rank == 0 {
			member.Stdout, member.Stderr = &j.log, &j.log
		}
		require.NoError(t, member.Start())
		j.members = append(j.members, member)
	}
	return j
}

func (j *job) await(files ...string) {
	for _, file := range files {
		require.Eventually(j.t, func() bool { _, err := os.Stat(filepath.Join(j.dir, file)); return err == nil }, 2*time.Minute, 10*time.Millisecond, file)
	}
}

var moment = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]{8}`)

// finish returns the members' exit statuses, and the lines of the job's output.
func (j *job) finish() (statuses []int, lines []string) {
	for _, member := range j.members {
		_ = member.Wait() // The status is returned.
		statuses = append(statuses, step.StatusOf(member.ProcessState))
	}
	output, _ := os.ReadFile(filepath.Join(j.dir, "out-7")) // The lines show that it is missing.
	return statuses, strings.Split(strings.TrimSpace(moment.ReplaceAllString(string(output), "TIME")), "\n")
}

// expect requires that all members end with 0, after the job has printed a text.
func (j *job) expect(text string) {
	statuses, lines := j.finish()
	require.Equal(j.t, strings.Split(strings.TrimSpace(text), "\n"), lines, j.log.String())
	require.Equal(j.t, make([]int, len(j.members)), statuses)
}
