//go:build browser && linux

package browser_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/harness"
)

func TestAJobsPageSaysWhyItFailed(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 8)})
	v := openBoth(t, c.Controller().Address)

	t.Log("Rank 1 crashes in both attempts. In the second, rank 0 is slow to exit.")
	untilCrash, crash := newLatch(c)
	untilExit, exit := newLatch(c)
	gang := submit(c, "train", "-n 2 -gang -gpus 1 -retries 1 -kill-timeout 30s -env CARAVAN_SIMULATED_GPU_USE=80", fmt.Sprintf(`
		echo "attempt $GANG_ATTEMPT begins"
		case $RANK/$GANG_ATTEMPT in
		1/1) sleep 1; echo "loss is NaN" >&2; exit 3;;
		1/2) %s; echo "CUDA out of memory" >&2; exit 7;;
		0/2) trap "" INT TERM; %s;;
		*) exec sleep 600;;
		esac`, untilCrash, untilExit))
	array := submit(c, "sweep", "-array 10-15 -gpus 0.5 -retries 0", `echo "seed $GANG_RANK"; [ $GANG_RANK != 13 ] || exit 9`)
	reused := submit(c, "tiny", "-array 1-6 -reuse-members -max-parallel 1", `echo "task $GANG_RANK"`)
	v.each(func(b tab) { b.visit("job?id=" + gang) })
	v.each(func(b tab) {
		b.rows("Attempt 2", "Rank | Status", "0 | running", "1 | running")
		b.Shows("#output", "rank 0 in attempt 2", "attempt 2 begins")
		b.Shows(`[aria-label="Attempt 1"] tr:last-child [data-label="Exit code"]`, "3")
		b.Has(`.chart[aria-label$="at most 2 GPUs"]`, 1)
		b.holds(`document.querySelector(".chart .column:last-child").title.includes("Used: 1.6")`)
	})

	crash()
	v.each(func(b tab) {
		b.Shows("h1", "stopping")
		b.Shows("#output", "rank 1 in attempt 2", "CUDA out of memory")
		b.tile("GPUs", "2", "for 2 members")
		b.lacks("main", "queued", "not started", "Expected start")
	})
	assert.Regexp(t, `State += stopping\n`, c.Gangctl("status", gang))
	assert.Equal(t, "running", c.Status(gang).State)
	exit()

	showsTheGang := func(b tab) {
		b.visit("job?id=" + gang)
		b.Shows("h1", "failed")
		b.tile("Exit code", "7", "")
		b.tile("Queue", "default", "priority 50")
		b.tile("GPUs", "2", "for 2 members")
		b.Shows("#output", "CUDA out of memory")
		b.Has(".chart", 1)
		b.Shoot("job")
		b.follow(`[aria-label="Attempt 1"] [aria-label="Output of rank 1"]`)
		b.Shows("#output", "rank 1 in attempt 1", "loss is NaN")
	}
	showsTheArray := func(b tab) {
		b.visit("job?id=" + array)
		b.Has(".grid .cell-succeeded", 5)
		b.Shows(".grid .cell-failed", "13")
		b.Shows("#member", "exit code 9")
		b.Shows("#output", "member 13", "seed 13")
		b.Shoot("array")
		b.follow(`.cell[data-index="11"]`)
		b.rows("Attempt 1", "Rank | Exit code", "11 | 0")
	}
	c.WaitState(array, "failed")
	c.WaitState(reused, "succeeded")
	v.each(func(b tab) {
		showsTheGang(b)
		b.fitsAPhone("failed")
		showsTheArray(b)
		b.Shows("#output", "member 11", "seed 11")
		b.fitsAPhone("array")
		b.visit("job?id=" + reused + "&member=4")
		b.holds(`document.querySelector(".log")?.textContent === "task 4\n"`)
	})

	t.Log("Once Nomad has collected the jobs, the history answers.")
	c.Collect(gang, array)
	v.each(func(b tab) {
		showsTheGang(b)
		b.Shows("main", "Nomad no longer has this job", "as the history has kept it")
		showsTheArray(b)
		b.Shows("#output", "keeps only the end of a failed member's output")

		b.visit("history")
		b.rows("Runs", "Job | State", reused+" | succeeded", array+" | failed", gang+" | failed")
		b.Shoot("history")
		b.fitsAPhone("history")
		b.choose("State", "failed")
		b.search("SWE")
		b.rows("Runs", "Job", array)
		b.press("table", array)
		b.Has(".grid .cell", 6)
		b.visit("job?id=train")
		b.Shows("h1", gang)
	})
}
