package lab_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// day has the IDs of the jobs, as the steps submit them.
type day struct {
	lab
	alicesTrain, bobsTrain, bobsEvaluation, sweep, spare, urgent string
	shell                                                        harness.Status
	// shellTime is how long gangctl shell took.
	shellTime time.Duration
	// evening is when the long jobs may end.
	evening time.Time
}

// carolsJob is the ID in her jobspec.
const carolsJob = "detector"

const hold = "constraint {\nattribute = \"${meta.gang_admitted}\"\noperator = \"is_set\"\n}"

func TestThreeUsersShareACluster(t *testing.T) {
	t.Parallel()
	d := &day{lab: startLab(t)}
	for _, step := range []func(*testing.T){
		d.startLongJobs, d.keepToOwnJobs, d.openShell, d.failSomeMembers, d.loseDatabaseAndLeader, d.preemptPauseAndRequeue,
		d.endAndCollect, d.askAboutCollectedJobs, d.keepToRights, d.rerunFailedMembers, d.checkBill, d.checkWebhook,
	} {
		step(t)
	}
}

func (d *day) startLongJobs(*testing.T) {
	d.alicesTrain = d.work(d.alice, "evening", "-name", "train", "-n", "2", "-gang", "-gpus", "1")
	d.bobsTrain = d.work(d.bob, "crash", "-name", "train", "-gpus", "1")
	d.work(d.bob, "evening", "-name", "evaluate", "-gpus", "1")
	d.carol.Nomad("job", "run", d.jobspec(d.carol, carolsJob, "evening"))
	d.WaitAttempt(d.alicesTrain, 1)
	d.WaitAttempt(d.bobsTrain, 1)
	d.bobsEvaluation = d.WaitAttempt("evaluate", 1).ID
	// Nomad notes a start and an end a moment after the task's own clock, which 2% of a much shorter time wouldn't cover.
	d.evening = time.Now().Add(75 * time.Second)
}

func (d *day) keepToOwnJobs(t *testing.T) {
	owners := map[string]string{}
	for _, job := range decode[[]struct{ ID, User string }](d.carol, "status", "-json", "-namespace", "*") {
		owners[job.ID] = job.User
	}
	assert.Equal(t, map[string]string{d.alicesTrain: "alice", d.bobsTrain: "bob", d.bobsEvaluation: "bob", carolsJob: "carol"}, owners)
	assert.Equal(t, d.alicesTrain, d.User("alice").Status("train").ID, "a new token is the same person's")

	mistake := d.work(d.bob, "never", "-name", "mistake", "-gpus", "4")
	refused(d.alice, mistake, "cancel", "mistake")
	assert.Equal(t, mistake+" is cancelled\n", d.bob.Gangctl("cancel", "-mine", "-state", "queued"))
	for _, command := range []string{"cancel", "pause", "requeue"} {
		refused(d.carol.In("default"), "submit-job", command, d.alicesTrain)
	}
	assert.Equal(t, 1, d.WaitState(d.alicesTrain, "running").Attempt)
}

func (d *day) openShell(t *testing.T) {
	began := time.Now()
	assert.Equal(t, "500\n", d.alice.Gangctl("shell", "-gpus", "0.5", "-memory", "64", "--", "printenv", "CARAVAN_GPU_MILLI"))
	d.shell = d.alice.EndsAs("shell", "succeeded")
	d.shellTime = time.Since(began)
}

func (d *day) failSomeMembers(t *testing.T) {
	d.order("sweep", "GANG_RANK % 2 * GANG_RANK")
	d.sweep = d.work(d.bob, "sweep", "-name", "sweep", "-array", "4,17,23", "-gpus", "0.05")
	d.EndsAs(d.sweep, "failed")
	assert.Contains(t, shown(d.bob, "status", "sweep"), "FAILED INDEX EXIT CODE 17 17 23 23")
}

// loseDatabaseAndLeader has a job start while the database is down, and one fail while no controller leads.
func (d *day) loseDatabaseAndLeader(t *testing.T) {
	d.database.Stop()
	d.spare = d.work(d.alice, "evening", "-name", "spare", "-gpus", "1", "-priority", "10")
	d.WaitAttempt(d.spare, 1)
	refused(d.alice, "database", "history")

	d.Controller().Kill()
	d.order("crash", "3")
	d.WaitAllocs(d.bobsTrain, 1, "failed")
	// This job goes straight to Nomad, so the next leader must know bob's token from the last.
	d.bob.Direct().SubmitFile(d.jobspec(d.bob, "late", "evening", hold, "priority = 5"))
	assert.Equal(t, 3, d.bob.TryGangctl("wait", d.bobsTrain).Code)
	d.database.Start()
	assert.Contains(t, d.WaitAttempt("late", 1).JSON, `"user": "bob"`)
	d.bob.Gangctl("update", "-priority", "50", "late")
}

func (d *day) preemptPauseAndRequeue(t *testing.T) {
	d.urgent = d.work(d.carol, "urgent", "-name", "urgent", "-gpus", "0.05", "-priority", "40")
	d.carol.WaitAttempt(d.urgent, 1)
	d.alice.Gangctl("pause", "spare")
	d.order("urgent", "0")
	d.carol.EndsAs(d.urgent, "succeeded")
	assert.Contains(t, shown(d.alice, "status", "spare"), "State = paused")
	d.alice.Gangctl("resume", "spare")
	d.WaitAttempt(d.spare, 2)
	d.bob.Gangctl("requeue", d.spare)
	d.WaitAttempt(d.spare, 3)
}

func (d *day) endAndCollect(t *testing.T) {
	d.alice.Gangctl("cancel", "spare")
	d.EndsAs(d.spare, "cancelled")
	time.Sleep(time.Until(d.evening))
	d.order("evening", "0")
	d.alice.Gangctl("wait", "train")
	d.bob.Gangctl("wait", "late", "evaluate")
	d.carol.Gangctl("wait", carolsJob)
	d.waitUntilAllIsKept()
	d.Collect(d.alicesTrain, d.bobsTrain, d.sweep, d.spare)
	d.carol.Collect(carolsJob)
}

func (d *day) waitUntilAllIsKept() {
	d.Poll("the history to have every job's end", func() error {
		kept := d.TryGangctl("history", "-namespace", "*", "-state", "succeeded,failed,cancelled")
		for _, job := range decode[[]harness.Status](d.Cluster, "status", "-json", "-namespace", "*") {
			if !strings.Contains(kept.Stdout, job.ID) {
				return fmt.Errorf("%s is not in %+v", job.ID, kept)
			}
		}
		return nil
	})
}

func (d *day) askAboutCollectedJobs(t *testing.T) {
	assert.Zero(t, d.alice.TryGangctl("wait", "train").Code)
	assert.Equal(t, 3, d.bob.TryGangctl("wait", "train").Code)
	d.Eventually("the output to be kept", func() bool { return d.bob.TryGangctl("logs", "train").Stdout == "[0] member 0 ends with 3\n" })
	assert.Regexp(t, "alice pause.* alice resume.* bob requeue.* alice cancel", shown(d.alice, "status", "spare"))

	var failed []string
	for _, run := range decode[[]struct{ ID, User string }](d.alice, "history", "-json", "-state", "failed", "-since", "1h") {
		failed = append(failed, run.User+" "+run.ID)
	}
	assert.Equal(t, []string{"bob " + d.sweep, "bob " + d.bobsTrain}, failed)
}

func (d *day) keepToRights(t *testing.T) {
	visitor := d.carol.In("default")
	assert.Equal(t, "failed", visitor.Status(d.bobsTrain).State)
	refused(visitor, "read-logs", "logs", d.bobsTrain)
	refused(visitor, "ermission denied", "rerun", d.bobsTrain)

	export := []string{"sim", "export", "-nodes", d.dir + "/nodes.csv", "-pods", d.dir + "/pods.csv"}
	for as, seesCarols := range map[*harness.Cluster]bool{d.bob: false, d.carol: true} {
		as.In("*").Gangctl(export...)
		exported, err := os.ReadFile(d.dir + "/pods.csv")
		require.NoError(t, err)
		for _, text := range []string{string(exported), as.In("*").Gangctl("history"), as.In("*").Gangctl("usage", "-by", "job")} {
			assert.Contains(t, text, d.alicesTrain)
			assert.Equal(t, seesCarols, strings.Contains(text, carolsJob), text)
		}
	}
	for _, command := range [][]string{{"history"}, {"usage", "-by", "job"}} {
		refused(d.bob.In("vision"), "ermission denied", command...)
	}
	for _, command := range []string{"status", "wait", "logs", "rerun"} {
		refused(d.bob.In("vision"), "ermission denied", command, carolsJob)
	}
}

func (d *day) rerunFailedMembers(t *testing.T) {
	d.order("sweep", "0")
	again := d.submit(d.alice, "rerun", "-failed", d.sweep)
	require.Contains(t, d.EndsAs(again, "succeeded").JSON, `"user": "alice"`)
	lines := strings.Split(strings.TrimSpace(d.alice.Gangctl("logs", again)), "\n")
	assert.ElementsMatch(t, []string{"[17] member 17 ends with 0", "[23] member 23 ends with 0"}, lines)
	d.waitUntilAllIsKept()
}

func (d *day) checkWebhook(*testing.T) {
	for job, want := range map[string]string{
		d.alicesTrain: "alice started, alice succeeded",
		d.bobsTrain:   "bob started, bob failed",
		carolsJob:     "carol started, carol succeeded",
		d.spare:       "alice started, alice preempted, alice started, alice requeued, alice started, alice cancelled",
	} {
		d.Poll("the events of "+job, func() error {
			if got := d.webhook.story(job); got != want {
				return fmt.Errorf("they are %q", got)
			}
			return nil
		})
	}
}
