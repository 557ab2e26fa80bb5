//go:build chaos

// Package chaos_test runs gangs through faults on real agents, and has package audit judge them.
package chaos_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/chaos/audit"
	"caravan/e2e/harness"
)

const (
	gpusPerNode = 8
	// A volley is so many faults, each one pace after the last.
	volley = 3
	pace   = 2 * time.Second
	// aftermath is how long a node's fault may go on being felt once it is mended.
	aftermath = 15 * time.Second
	// baseConfig is the controllers' config. A reload adds to it.
	baseConfig = `
log_json          = true
start_timeout     = "30s"
restart_delay     = "1s"
max_restart_delay = "8s"
preemption { min_run_time = "2s" }
`
)

var (
	gangCount  = flag.Int("gangs", 200, "gangs to submit, with an ordinary job after every fourth")
	faultCount = flag.Int("faults", 52, "faults to inject; each kind comes once before any comes again")
	only       = flag.String("only", "", "inject only the faults whose names have this text")
	nodeCount  = flag.Int("nodes", 4, "clients, of 8 GPUs each")
	seed       = flag.Uint64("seed", 1, "seed of the jobs and the faults")
)

func TestChaos(t *testing.T) {
	require.GreaterOrEqual(t, *nodeCount, 2, "-nodes: the services and the largest gang need two")
	require.NotEmpty(t, faults(), "no fault's name has the text of -only")
	t.Logf("-seed %d", *seed)
	// A new leader among the servers would otherwise give a silent node five minutes.
	heartbeats := strings.Replace(harness.FastHeartbeats, "{", "{\n  failover_heartbeat_ttl = \"30s\"", 1)
	r := newTrial(t, harness.Options{
		Servers: 3, ServerConfig: heartbeats, Nodes: harness.Nodes(*nodeCount, gpusPerNode), ACL: true,
	})
	r.startServices(t)
	r.c.Together(map[string]harness.Subtest{"workload": r.submitAll, "faults": r.injectAll})
	r.c.Run("stop the services", func(t *testing.T, _ *harness.Cluster) { r.stopServices(t) })
	r.settle(t)
	summarise(t, r.evidence(t))
	r.judge(t)
	for _, process := range r.c.Processes() {
		assert.True(t, process.Running(), "%s has crashed", process.Name)
	}
	require.Empty(t, r.unfinished(t), "jobs that never came to an end")
	if t.Failed() {
		return
	}
	r.nomad.do(t, "nothing to be left behind", func(client *api.Client) error {
		left, err := r.leftovers(t, client)
		if len(left) > 0 {
			return fmt.Errorf("there is still %q", left)
		}
		return err
	})
	// Every job has now been collected, and its outcome must be the same.
	r.judge(t)
}

// judge fails the test for each finding, and then leaves the evidence beside the journal.
func (r *trial) judge(t *testing.T) {
	harness.Poll(t, "a report on every job", func() error { return r.claims.refresh(r.gangIDs()) })
	evidence := r.evidence(t)
	for _, finding := range audit.Check(evidence) {
		t.Error(finding)
	}
	if t.Failed() {
		text, err := json.MarshalIndent(evidence, "", " ")
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(r.journal), "evidence.json"), text, 0o644))
	}
}

// Without the hold the same gangs get no gate, and Nomad starts whichever members fit.
func TestAuditCatchesGangsWithoutTheGate(t *testing.T) {
	r := newTrial(t, harness.Options{Nodes: harness.Nodes(1, 5), NoController: true})
	// The first gang leaves room for only a part of the second.
	for i, seconds := range []int{forever, 1} {
		gang := newGang(fmt.Sprint(i), seconds, group{count: 3, milli: 1000})
		gang.held = false
		r.submit(t, gang)
		r.awaitStart(t, gang)
	}
	r.c.Eventually("the audit to find a partial start", func() bool {
		// Only an allocation that the witness knows can show it.
		evidence := r.evidence(t)
		evidence.Runs = slices.DeleteFunc(evidence.Runs, func(run audit.Run) bool { return evidence.Allocs[run.Alloc].ID == "" })
		findings := slices.DeleteFunc(audit.Check(evidence), func(f audit.Finding) bool { return f.Kind != audit.PartialStart })
		for _, finding := range findings {
			t.Log(finding)
		}
		return len(findings) > 0
	})
}

func faults() []fault {
	return slices.DeleteFunc(slices.Concat(clusterFaults(), userFaults()), func(f fault) bool { return !strings.Contains(f.name, *only) })
}

// injectAll spreads volleys over the gangs' starts, so that faults meet running gangs on a machine
// of any speed. A fault begins as soon as its lanes are free.
func (r *trial) injectAll(t *testing.T, c *harness.Cluster) {
	random, kinds := rand.New(rand.NewPCG(*seed, 1)), faults()
	lanes := map[string]*sync.Mutex{controllers: {}, raft: {}, user: {}, services: {}, contest: {}}
	for _, node := range c.Nodes {
		lanes[node.Name] = &sync.Mutex{}
	}
	var injecting sync.WaitGroup
	defer injecting.Wait()
	for number := range *faultCount {
		if number%volley == 0 {
			r.awaitStarts(t, max(1, *gangCount*number / *faultCount))
		}
		if number%len(kinds) == 0 {
			random.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
		}
		f := kinds[number%len(kinds)]
		s := strike{trial: r, number: number, random: rand.New(rand.NewPCG(random.Uint64(), 0)), node: c.Nodes[random.IntN(len(c.Nodes))]}
		injecting.Go(func() {
			var lane string
			for _, lane = range f.lanes {
				if lane == oneNode {
					lane = s.node.Name
				}
				lanes[lane].Lock()
				defer lanes[lane].Unlock()
			}
			c.Run(fmt.Sprint(number, " ", f.name), func(t *testing.T, c *harness.Cluster) {
				t.Log(time.Now().Format(time.TimeOnly), lane)
				s.t, s.c = t, c
				if began := time.Now(); lane == s.node.Name {
					defer r.noteOutage(began)
				}
				f.inject(s)
			})
		})
		time.Sleep(pace)
	}
}

func (r *trial) noteOutage(began time.Time) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.outages = append(r.outages, audit.Period{From: began, Until: time.Now().Add(aftermath)})
}
