package parallel

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/member/peers/peerstest"
	"caravan/gangctl/internal/member/step"
	"caravan/internal/gate"
)

// untilCheckpoint is a step that exits when its member's checkpoint begins.
var untilCheckpoint = awaitFile("$NOMAD_ALLOC_DIR/" + gate.CheckpointFile)

func beginCheckpoint(t *testing.T, members ...step.Env) {
	for _, env := range members {
		require.NoError(t, gate.MarkCheckpoint(env.Get("NOMAD_ALLOC_DIR")))
	}
}

func TestACheckpointEndsTheRunAndTheNextAttemptResumes(t *testing.T) {
	members, dir := peerstest.Gang(t, 2), t.TempDir()
	args := []string{"-kj1", "--retries", "2", "--resume", "--joblog", dir + "/log",
		"echo {} >>" + dir + "/started; echo {}; [ {} = 2 -o -n \"$LATER\" ] && exit; echo >" + dir + "/{}; " + untilCheckpoint + "; exit $GANG_RANK",
		":::", "1", "2", "3", "4", "5"}
	follower, leader := call{env: members[1]}.runInBackground(t.Context(), args...), call{env: members[0]}.runInBackground(t.Context(), args...)
	requireFile(t, dir+"/1")
	requireFile(t, dir+"/3")
	beginCheckpoint(t, members...)
	for _, got := range []outcome{<-follower, call{env: members[0]}.run(args...)} {
		assert.Equal(t, statusError, got.status)
		assert.Contains(t, got.err, "stopped for a checkpoint")
	}
	got := <-leader
	assert.Equal(t, statusError, got.status)
	assert.Equal(t, "2\n", got.out)
	assert.Subset(t, strings.Split(got.err, "\n"), []string{"1", "3"})
	assert.ElementsMatch(t, []string{"1", "2", "3"}, strings.Fields(read(t, dir+"/started")))

	members = peerstest.Gang(t, 2)
	members[0] = members[0].With("LATER=1")
	assert.Equal(t, outcome{out: "1\n3\n4\n5\n"}, runOnAllMembers(t, members, "", args...))
}

func TestTheStepsOfAMemberThatSavesGoToThoseThatStay(t *testing.T) {
	for name, members := range map[string][]step.Env{"first": peerstest.Gang(t, 2), "added": peerstest.Grown(t, 1, 1)} {
		t.Run(name, func(t *testing.T) {
			busy, left, log := temp(t, "busy"), temp(t, "left"), temp(t, "log")
			args := []string{"-kj1", "--joblog", log,
				"if [ $GANG_RANK = 0 ]; then " + awaitFile(left) + "; else echo {} >>" + busy + "; " + untilCheckpoint + "; fi; echo {}", ":::", "a", "b", "c"}
			follower, leader := call{env: members[1]}.runInBackground(t.Context(), args...), call{env: members[0]}.runInBackground(t.Context(), args...)
			requireFile(t, busy)
			beginCheckpoint(t, members[1])
			assert.Contains(t, (<-follower).err, "stopped for a checkpoint")
			require.Zero(t, run("touch", ":::", left).status)
			got := <-leader
			assert.Zero(t, got.status, got.err)
			assert.Equal(t, "a\nb\nc\n", got.out)
			assert.Equal(t, []string{"rank-0", "rank-0", "rank-0"}, column(t, log, 1))
			assert.Len(t, strings.Fields(read(t, busy)), 1)
		})
	}
}
