//go:build slurm

package slurm_test

import (
	"flag"
	"net"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/slurm"
)

var record = flag.Bool("record", false, "run the cases under Slurm alone, and write its results into their files")

// TestBesideSlurm runs every case under both. scripts/test-slurm.sh installs what it needs.
func TestBesideSlurm(t *testing.T) {
	_, err := net.InterfaceByName("gang0")
	require.NoError(t, err, "the clients must run in the network namespace of `make test-slurm`")
	// By default Slurm's scheduler rests for 3 s between turns, and looks at begin times once a minute.
	theirs := slurm.StartRealLab(t, "SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1")
	if *record {
		runAll(t, readCases(t), func(t *testing.T, c testCase) {
			results, err := run(t, theirs, c)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(c.path, []byte(c.withResults(results)), 0o644))
		})
		return
	}
	ours, operator := slurm.StartLab(t)
	addNamespaceForChains(operator)
	runAll(t, readCases(t), func(t *testing.T, c testCase) {
		var slurms sync.WaitGroup
		defer slurms.Wait()
		slurms.Go(func() { t.Run("slurm", func(t *testing.T) { checkRecorded(t, theirs, c) }) })
		checkOurs(t, ours, c)
	})
}

// checkRecorded checks that Slurm gives a case's recorded results. It gets a second try, which Caravan doesn't:
// on a busy machine it now and then loses the launch of a step.
func checkRecorded(t *testing.T, theirs *slurm.Cluster, c testCase) {
	recorded := c.withResults(c.recorded())
	results, err := run(t, theirs, c)
	if err != nil || c.withResults(results) != recorded {
		t.Logf("trying again, after the results %q and the error %v", results, err)
		results, err = run(t, theirs, c)
	}
	require.NoError(t, err)
	assert.Equal(t, recorded, c.withResults(results), "Slurm doesn't give the recorded results")
}
