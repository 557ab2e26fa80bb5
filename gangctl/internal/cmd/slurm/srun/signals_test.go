package srun

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/member/step"
	"caravan/gangctl/internal/slurmjob"
	"caravan/internal/gate"
)

// idle ends a task's text, after its traps.
const idle = `touch ready-$SLURM_STEP_ID-$SLURM_PROCID; while :; do sleep 0.1 & wait; done 2>/dev/null`

func TestSrunPassesSignalsOn(t *testing.T) {
	start(t, `
srun -n2 bash -c 'trap "echo USR1; exit 0" USR1; `+idle+`' &
await ready-0-{0,1}; kill -USR1 $!; wait $!; echo "status $?"
srun -n2 bash -c '`+idle+`' 2>errors &
await ready-1-{0,1}; kill -INT $!
until grep -q running errors; do sleep 0.02; done; cat errors
kill $!; wait $!; echo "status $?"
`).expect(`
USR1
USR1
status 0
srun: interrupt (one more within 1 sec to abort)
srun: StepId=7.1 tasks 0-1: running
status 143`)
}

func TestAKilledSrunTakesItsTasksAndTheirChildrenAlong(t *testing.T) {
	start(t, `
srun -n2 sh -c 'flock -F lock-$SLURM_PROCID setsid sh -c "touch ready-$SLURM_PROCID; exec sleep 999" & wait' &
await ready-{0,1}; disown; kill -KILL $!
flock lock-0 flock lock-1 srun -Q -n1 -N1 echo free
`).expect("free")
}

func TestALostMemberFailsTheStep(t *testing.T) {
	j := start(t, `srun -n2 bash -c '`+idle+`'; echo "status $?"; touch ended; await never`)
	j.await("ready-0-0", "ready-0-1")
	require.NoError(t, j.members[1].Process.Kill())
	j.await("ended")
	require.NoError(t, j.members[0].Process.Signal(syscall.SIGTERM))
	_, lines := j.finish()
	assert.Contains(t, lines[0], "srun: error: lost the tasks on n2")
	assert.Subset(t, lines, []string{"srun: error: n1: task 0: Killed", "status 1"})
}

func TestAStopLeavesTasksTimeToSaveAfterTheScriptHasDied(t *testing.T) {
	j := start(t, `srun -n2 bash -c 'trap "sleep 0.5; echo saved; exit 0" TERM; `+idle+`'; echo unreached`)
	j.await("ready-0-0", "ready-0-1")
	for _, member := range j.members {
		require.NoError(t, member.Process.Signal(syscall.SIGTERM))
	}
	statuses, lines := j.finish()
	assert.Equal(t, []int{143, 143}, statuses)
	assert.ElementsMatch(t, []string{
		"slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT TIME ***", "slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT TIME ***", "saved", "saved",
	}, lines)
}

func TestSignalsOfScancelReachOnlyTheirScope(t *testing.T) {
	j := start(t, `
note() { for s in USR1 USR2 ALRM; do trap "echo $1 $s >>heard" $s; done; }; export -f note
note script
for name in a b; do srun -n1 -N1 bash -c "note $name; "'`+idle+`' & [ $name = b ] || await ready-0-0; done
until [ -e go ]; do sleep 0.1 & wait $!; done
`)
	j.await("ready-0-0", "ready-1-0")
	var want []string
	send := func(request slurmjob.SignalRequest, hearers ...string) {
		require.NoError(t, gate.LeaveMessage(step.Env(j.members[0].Env).Get("NOMAD_ALLOC_DIR"), request.Encode(), time.Now()))
		require.NoError(t, j.members[0].Process.Signal(gate.MessageBell))
		want = append(want, hearers...)
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			heard, _ := os.ReadFile(filepath.Join(j.dir, "heard")) // At first there is none.
			assert.ElementsMatch(t, want, slices.DeleteFunc(strings.Split(string(heard), "\n"), func(line string) bool { return line == "" }))
		}, time.Minute, 10*time.Millisecond)
	}
	send(slurmjob.SignalRequest{Signal: "SIGUSR2", Scope: slurmjob.ToBatch, Index: new(3)})
	send(slurmjob.SignalRequest{Signal: "SIGUSR1", Scope: slurmjob.ToBatch}, "script USR1")
	send(slurmjob.SignalRequest{Signal: "SIGUSR2", Scope: slurmjob.ToSteps, Step: new(1)}, "b USR2")
	send(slurmjob.SignalRequest{Signal: "SIGUSR1", Scope: slurmjob.ToAll}, "script USR1", "a USR1", "b USR1")
	send(slurmjob.SignalRequest{Signal: "SIGALRM", Scope: slurmjob.ToSteps}, "a ALRM", "b ALRM")
	require.NoError(t, os.WriteFile(filepath.Join(j.dir, "go"), nil, 0o644))
	statuses, _ := j.finish()
	assert.Equal(t, []int{0, 0}, statuses, "the script's end ends its steps")
}
