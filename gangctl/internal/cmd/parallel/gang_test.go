package parallel

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/member/peers/peerstest"
	"caravan/gangctl/internal/member/step"
)

// runOnAllMembers runs one command line on every member, and returns the leader's outcome.
func runOnAllMembers(t *testing.T, members []step.Env, stdin string, args ...string) outcome {
	var followers []<-chan outcome
	for _, env := range members[1:] {
		followers = append(followers, call{env: env, stdin: stdin}.runInBackground(t.Context(), args...))
	}
	got := call{env: members[0], stdin: stdin}.run(args...)
	for _, done := range followers {
		assert.Equal(t, outcome{}, <-done)
	}
	return got
}

func withGPUs(members []step.Env, milli string) []step.Env {
	for rank, env := range members {
		members[rank] = env.With("CUDA_VISIBLE_DEVICES=GPU-"+env.Get("GANG_RANK"), "CARAVAN_GPU_MILLI="+milli)
	}
	return members
}

func TestStepsSpreadOverTheGangRunAfterRun(t *testing.T) {
	members, log := withGPUs(peerstest.Gang(t, 3), "500"), temp(t, "log")
	for range 2 {
		got := runOnAllMembers(t, members, numbers(6), "--joblog", log, "-gpus", "0.25", "-N0", barrier(t, 6)+"; echo $GANG_RANK:$CUDA_VISIBLE_DEVICES")
		require.Zero(t, got.status, got.err)
		assert.ElementsMatch(t, strings.Fields("0:GPU-0 0:GPU-0 1:GPU-1 1:GPU-1 2:GPU-2 2:GPU-2"), strings.Fields(got.out))
		assert.ElementsMatch(t, strings.Fields("rank-0 rank-0 rank-1 rank-1 rank-2 rank-2"), column(t, log, 1))
	}
}

func TestMembersGetArgumentsAndFunctionsButKeepTheirCredentials(t *testing.T) {
	members := peerstest.Gang(t, 2)
	members[0] = members[0].With("BASH_FUNC_show%%=() { printf '<%s>' \"$1\"; }", "NOMAD_TOKEN=secret", "OUT="+members[0].Get("NOMAD_TASK_DIR")+"/out")
	got := runOnAllMembers(t, members, "", slices.Concat([]string{"-k", "show", ":::"}, awkwardValues())...)
	assert.Equal(t, outcome{out: "<" + strings.Join(awkwardValues(), "><") + ">"}, got)

	got = runOnAllMembers(t, members, "", "-kj1", barrier(t, 2)+"; echo $OUT $NOMAD_TOKEN; seq 50000 >&2; exit", ":::", "0", "3")
	want := members[0].Get("NOMAD_TASK_DIR") + "/out secret\n" + members[1].Get("NOMAD_TASK_DIR") + "/out\n"
	assert.Equal(t, outcome{out: want, err: numbers(50000) + numbers(50000), status: 1}, got)
}

func TestNestedRunsShareTheGangWithoutOverbooking(t *testing.T) {
	members, locks := withGPUs(peerstest.Gang(t, 2), "500"), t.TempDir()
	members[0] = members[0].With("INNER=" + barrier(t, 2) + "; mkdir " + locks + "/$CUDA_VISIBLE_DEVICES && sleep 0.05 && rmdir " + locks + "/$CUDA_VISIBLE_DEVICES && echo $GANG_RANK; :")
	got := runOnAllMembers(t, members, numbers(3), "-N0", `$NESTED -gpus 0.5 "$INNER" ::: a b c`)
	require.Empty(t, got.err)
	assert.Len(t, strings.Fields(got.out), 9)
	assert.Contains(t, got.out, "0")
	assert.Contains(t, got.out, "1")
}

func TestANestedRunStaysInItsParentsShare(t *testing.T) {
	members := withGPUs(peerstest.Gang(t, 2), "500")
	got := runOnAllMembers(t, members, numbers(2), "-gpus", "0.5", "-N0",
		`OUTER=$CUDA_VISIBLE_DEVICES $NESTED -gpus 0.25 -N0 '`+barrier(t, 4)+`; echo $OUTER=$CUDA_VISIBLE_DEVICES' ::: a b`)
	assert.ElementsMatch(t, strings.Fields("GPU-0=GPU-0 GPU-0=GPU-0 GPU-1=GPU-1 GPU-1=GPU-1"), strings.Fields(got.out), got.err)
}

func TestTwoRunsAtOnceOnEveryMember(t *testing.T) {
	members, together := peerstest.Gang(t, 2), barrier(t, 4)
	other := make(chan outcome)
	go func() { other <- runOnAllMembers(t, members, "", "-kj1", together+"; echo", ":::", "a", "b") }()
	assert.Equal(t, outcome{out: "c\nd\n"}, runOnAllMembers(t, members, "", "-kj1", together+"; echo", ":::", "c", "d"))
	assert.Equal(t, outcome{out: "a\nb\n"}, <-other)
}

func TestALostMembersStepsRunElsewhere(t *testing.T) {
	members, pid, log := peerstest.Gang(t, 2), temp(t, "pid"), temp(t, "log")
	args := []string{"-kj1", "--joblog", log, "[ $GANG_RANK = 0 ] || { echo lost; echo $$ >" + pid + "; exec sleep 600; }; echo", ":::", "a", "b", "c"}
	ctx, stop := context.WithCancel(t.Context())
	follower, leader := call{env: members[1]}.runInBackground(ctx, args...), call{env: members[0]}.runInBackground(t.Context(), args...)
	requireFile(t, pid)
	stop()
	assert.Equal(t, statusError, (<-follower).status)
	got := <-leader
	assert.Equal(t, "a\nb\nc\n", got.out)
	assert.Contains(t, got.err, "rank-1: lost the member")
	assert.Equal(t, []string{"0", "0", "0"}, column(t, log, 6))
	requireEnded(t, pid)
}

func TestHaltEndsStepsOnOtherMembers(t *testing.T) {
	pid := temp(t, "pid")
	got := runOnAllMembers(t, peerstest.Gang(t, 2), "", "-j1", "--halt", "now,fail=1", ":::",
		"until [ -s "+pid+" ]; do sleep 0.02; done; exit 9", "echo $$ >"+pid+"; exec sleep 600")
	assert.Equal(t, 9, got.status)
	requireEnded(t, pid)
}

func TestALateMemberJoinsTheRun(t *testing.T) {
	members, started := peerstest.Gang(t, 2), temp(t, "started")
	args := []string{"--member-wait", "0.2", "-kj1", "echo >" + started + "; " + barrier(t, 2) + "; echo $GANG_RANK; :", ":::", "a", "b"}
	leader := call{env: members[0]}.runInBackground(t.Context(), args...)
	requireFile(t, started)
	assert.Equal(t, outcome{}, call{env: members[1]}.run(args...))
	got := <-leader
	assert.Equal(t, "0\n1\n", got.out)
	assert.Contains(t, got.err, "starting without rank 1")
}

func TestAddedMembersRunStepsAndEndWithTheRun(t *testing.T) {
	members, started := peerstest.Grown(t, 1, 2), temp(t, "started")
	args := []string{"-j1", "-N0", "echo >" + started + "; " + barrier(t, 3) + "; echo $GANG_RANK", ":::", "a", "b", "c"}
	leader := call{env: members[0]}.runInBackground(t.Context(), args...)
	requireFile(t, started)
	added := call{env: members[1]}.runInBackground(t.Context(), args...)
	assert.Equal(t, outcome{}, call{env: members[2]}.run(args...))
	assert.Equal(t, outcome{}, <-added)
	got := <-leader
	assert.Empty(t, got.err)
	assert.ElementsMatch(t, []string{"0", "1", "2"}, strings.Fields(got.out))
}

func TestNestedRunsUseAnAddedMemberOnce(t *testing.T) {
	members := peerstest.Grown(t, 1, 1)
	members[0] = members[0].With("INNER=echo $GANG_RANK {%}; " + barrier(t, 4) + "; :")
	got := runOnAllMembers(t, members, numbers(2), "-j1", "-N0", barrier(t, 2)+`; $NESTED -j1 "$INNER" ::: a b`)
	assert.ElementsMatch(t, []string{"0 1", "0 1", "1 2", "1 2", ""}, strings.Split(got.out, "\n"), got.err)
}

func TestAMemberAddedAfterTheRunEnds(t *testing.T) {
	got := call{env: peerstest.Grown(t, 1, 1)[1]}.run("--member-wait", "0", "echo", ":::", "a")
	assert.Zero(t, got.status)
	assert.Contains(t, got.err, "rank 0 has no work for it")
}

func TestARefusedRunStillReleasesTheMembers(t *testing.T) {
	got := runOnAllMembers(t, withGPUs(peerstest.Gang(t, 2), "250"), "", "-gpus", "0.5", "echo", ":::", "a")
	assert.Equal(t, statusError, got.status)
	assert.Contains(t, got.err, "fits on no member that serves steps: rank 0 has 2 cores and GPU shares of 250 milli")
}

func TestLocalIgnoresTheGang(t *testing.T) {
	assert.Equal(t, outcome{out: "1 a\n"}, call{env: peerstest.Gang(t, 2)[1]}.run("--local", "$NESTED echo $GANG_RANK ::: {}", ":::", "a"))
}

func TestARestartedGangResumesOnlyItsOwnLog(t *testing.T) {
	log, fixed := temp(t, "log"), temp(t, "fixed")
	attempt := func(job, number string, flags ...string) outcome {
		env := peerstest.Gang(t, 1)[0].With("NOMAD_JOB_ID="+job, "GANG_ATTEMPT="+number)
		return call{env: env}.run(append(flags, "-k", "--joblog", log, "echo {}; [ {} = a -o -e "+fixed+" ]", ":::", "a", "b")...)
	}
	assert.Equal(t, outcome{out: "a\nb\n", status: 1}, attempt("one", "1"))
	assert.Equal(t, outcome{status: 1}, attempt("one", "2", "--resume"), "a restart must not turn a failure into a success")
	require.NoError(t, os.WriteFile(fixed, nil, 0o600))
	assert.Equal(t, outcome{out: "b\n"}, attempt("one", "3"))
	assert.Equal(t, outcome{out: "a\nb\n"}, attempt("two", "4"))
}
