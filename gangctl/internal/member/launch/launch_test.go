package launch

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/member/peers"
	"caravan/gangctl/internal/member/peers/peerstest"
	"caravan/gangctl/internal/member/step"
	"caravan/internal/gate"
)

func newLauncher(t *testing.T, env step.Env, args ...string) (*Launcher, *bytes.Buffer) {
	gang, err := peers.Load(env)
	require.NoError(t, err)
	var out bytes.Buffer
	return &Launcher{gang: gang, env: env, stdout: &out, stderr: os.Stderr, args: args}, &out
}

func contextWithTimeout(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func TestRshRunsOnAMemberUntilRankZerosCommandEnds(t *testing.T) {
	ctx, members := contextWithTimeout(t), peerstest.Gang(t, 2)
	follower, followerOut := newLauncher(t, members[1], "echo", "ran")
	followed := make(chan error)
	go func() { followed <- follower.Serve(ctx) }()

	client, out := newLauncher(t, members[0], "gang-1", "echo", "$GANG_RANK;", "exit 3")
	assert.Equal(t, ExitStatus(3), client.RemoteShell(ctx))
	assert.Equal(t, "1\n", out.String())

	leader, out := newLauncher(t, members[0], "echo", "ran")
	require.NoError(t, leader.Serve(ctx))
	require.NoError(t, <-followed)
	assert.Equal(t, "ran\n", out.String())
	assert.Empty(t, followerOut.String())
}

func TestAnAddedMemberEndsWithRankZerosCommand(t *testing.T) {
	ctx, members, end := contextWithTimeout(t), peerstest.Grown(t, 1, 1), filepath.Join(t.TempDir(), "end")
	ended := make(chan error)
	for _, env := range members {
		l, _ := newLauncher(t, env, "sh", "-c", `until [ -e "$0" ]; do sleep 0.02; done`, end)
		go func() { ended <- l.Serve(ctx) }()
	}
	watcher, _ := newLauncher(t, members[0])
	watching, joined := context.WithCancel(ctx)
	watcher.gang.WatchGrowth(watching, func(gate.Peer) { joined() })
	require.NoError(t, os.WriteFile(end, nil, 0o600))
	require.NoError(t, <-ended)
	require.NoError(t, <-ended)
}

func TestRshReachesOnlyMembers(t *testing.T) {
	members := peerstest.Gang(t, 2)
	for host, want := range map[string]string{"gang-2": "is no member of this gang", "127.0.0.1": "2 members have the address"} {
		l, _ := newLauncher(t, members[0], host, "true")
		assert.ErrorContains(t, l.RemoteShell(contextWithTimeout(t)), want)
	}
}

func TestTheLeaderEndsAsItsCommandDoes(t *testing.T) {
	l, _ := newLauncher(t, peerstest.Gang(t, 1)[0], "sh", "-c", "exit 7")
	assert.Equal(t, ExitStatus(7), l.Serve(contextWithTimeout(t)))
}

func TestACommandThatCannotStartEndsAsInAShell(t *testing.T) {
	for command, status := range map[string]ExitStatus{"pyhton": 127, "/no/such/file": 127, "/etc/passwd": 126} {
		l, _ := newLauncher(t, peerstest.Gang(t, 1)[0], command)
		assert.Equal(t, status, l.Serve(contextWithTimeout(t)), command)
	}
}

func TestSignalsReachTheCommand(t *testing.T) {
	for _, name := range []string{"HUP", "QUIT", "USR1", "ALRM", "XCPU", "WINCH"} {
		l, _ := newLauncher(t, peerstest.Gang(t, 1)[0], "sh", "-c", `trap 'exit 7' $0; kill -s $0 $PPID; while :; do sleep 0.02; done`, name)
		assert.Equal(t, ExitStatus(7), l.Serve(contextWithTimeout(t)), name)
	}
}

func TestAWarningDoesNotEndAMemberThatOnlyServes(t *testing.T) {
	// In a process of its own, or a signal that arrives late is relayed to another test's command.
	if os.Getenv("ALONE") != t.Name() {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
		cmd.Env = append(os.Environ(), "ALONE="+t.Name())
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, string(out))
		return
	}
	ctx, members := contextWithTimeout(t), peerstest.Gang(t, 2)
	follower, _ := newLauncher(t, members[1])
	followed := make(chan error)
	go func() { followed <- follower.Serve(ctx) }()
	client, _ := newLauncher(t, members[0], "gang-1", "kill -s HUP $PPID; kill -s QUIT $PPID")
	require.Equal(t, ExitStatus(0), client.RemoteShell(ctx))
	require.NoError(t, client.gang.Release(ctx, true, releaseWait, nil))
	require.NoError(t, <-followed)
}

func TestADaemonThatEndsFailsItsMember(t *testing.T) {
	for _, env := range peerstest.Gang(t, 2) {
		l, _ := newLauncher(t, env)
		assert.ErrorIs(t, l.run(contextWithTimeout(t), []program{{argv: []string{"true"}}}, program{argv: []string{"sleep", "600"}}), errDaemonEnded)
	}
}

func TestADaemonGetsThreeTriesToStart(t *testing.T) {
	l, out := newLauncher(t, peerstest.Gang(t, 1)[0])
	daemon := program{argv: []string{"echo", "no"}, stdout: watchOutput(out, "started")}
	require.ErrorIs(t, l.superviseDaemon(contextWithTimeout(t), daemon), errDaemonEnded)
	daemon.argv[1] = "started"
	require.ErrorIs(t, l.superviseDaemon(contextWithTimeout(t), daemon), errDaemonEnded)
	assert.Equal(t, "no\nno\nno\nstarted\n", out.String())
}

func TestMPIStartsAProcessForEachGPU(t *testing.T) {
	bin := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(bin, "mpirun"), []byte("#!/bin/sh\necho mpirun \"$@\"; cat $PRTE_MCA_prte_default_hostfile\n"), 0o700))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	env := peerstest.Gang(t, 1)[0]
	l, _ := newLauncher(t, env, "prog")
	require.ErrorContains(t, l.MPI(contextWithTimeout(t)), `gang_framework = "mpi"`)

	l, out := newLauncher(t, env.With(gate.EnvFramework+"=mpi"), "prog", "arg")
	l.gang.Workers[0].GPUs = 4
	require.NoError(t, l.MPI(contextWithTimeout(t)))
	assert.Equal(t, "mpirun -n 4 prog arg\ngang-0 slots=4\n", out.String())
}
