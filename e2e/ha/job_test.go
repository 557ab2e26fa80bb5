// Package ha_test has what an operator relies on: several controllers, ACLs and mTLS, tools that
// apply a jobspec again and again, and upgrades. The slow tests have the build tag "long".
package ha_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// job is a gang whose members note their starts in a folder, and succeed once it has a file "end".
// A file "crash-ATTEMPT-RANK" makes that member exit with 3.
type job struct {
	t         *testing.T
	c         *harness.Cluster
	name, dir string
	members   int
	variables []string
}

func newJob(t *testing.T, c *harness.Cluster, name string, members int, variables ...string) *job {
	dir := harness.TempDir(t)
	variables = append([]string{"name=" + name, "dir=" + dir, fmt.Sprint("members=", members)}, variables...)
	return &job{t: t, c: c, name: name, dir: dir, members: members, variables: variables}
}

// nomad runs `nomad job VERB` on the jobspec.
func (j *job) nomad(verb string, flags ...string) harness.Result {
	args := []string{"job", verb}
	for _, variable := range j.variables {
		args = append(args, "-var", variable)
	}
	return j.c.TryNomad(slices.Concat(args, flags, []string{harness.Path("e2e/ha/testdata/job.nomad.hcl")})...)
}

func (j *job) submit(flags ...string) *job {
	j.t.Helper()
	result := j.nomad("run", append(flags, "-detach")...)
	require.Zero(j.t, result.Code, result.Stderr)
	return j
}

// starts has the allocation of each command that has started.
func (j *job) starts() []string { return j.lines("starts") }

// finished has the allocation of each command that has done its work.
func (j *job) finished() []string { return j.lines("finished") }

func (j *job) lines(file string) []string {
	data, _ := os.ReadFile(filepath.Join(j.dir, file)) // No file, no lines.
	return strings.Fields(string(data))
}

// tell makes a file in the members' folder.
func (j *job) tell(file string) {
	j.t.Helper()
	require.NoError(j.t, os.WriteFile(filepath.Join(j.dir, file), nil, 0o644))
}

// waitRuns waits until the whole gang has started so many times, and no more.
func (j *job) waitRuns(runs int) *job {
	j.t.Helper()
	j.c.Eventually(fmt.Sprintf("run %d of %s", runs, j.name), func() bool { return len(j.starts()) >= runs*j.members })
	require.Len(j.t, j.starts(), runs*j.members)
	return j
}

// finish lets the members end, and waits until the job has succeeded.
func (j *job) finish() {
	j.t.Helper()
	j.tell("end")
	require.Equal(j.t, "succeeded", j.c.WaitState(j.name, "succeeded", "failed").State)
	require.NoError(j.t, os.Remove(filepath.Join(j.dir, "end")))
}

// staysAt checks that the gang starts no more. The controller has seen all that came before once
// it has judged a later job.
func (j *job) staysAt(runs int) {
	j.t.Helper()
	later := newJob(j.t, j.c, "later-"+rand.Text(), 1, "milli=1500").submit()
	j.c.WaitState(later.name, "invalid")
	j.c.Nomad("job", "stop", "-purge", "-detach", later.name)
	j.c.Consistently(fmt.Sprintf("%s has run %d times", j.name, runs), 2*time.Second, func() bool { return len(j.starts()) == runs*j.members })
}

// undisturbed checks that the gang is still in its first attempt.
func (j *job) undisturbed() {
	j.t.Helper()
	j.staysAt(1)
	j.c.WaitAttempt(j.name, 1)
	require.Len(j.t, j.c.Allocs(j.name), j.members)
	j.c.WaitAllocs(j.name, j.members, "running")
}
