//go:build chaos

package chaos_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/chaos/audit"
	"caravan/e2e/harness"
)

// trial is a cluster with its workload, and the evidence on that.
type trial struct {
	c       *harness.Cluster
	nomad   *servers
	witness *witness
	claims  *claims
	journal string
	// config is the path of the file that all controllers read.
	config string
	// services has the independent service under true, and the gang under false.
	services map[bool]*spec

	mutex   sync.Mutex
	gangs   map[string]audit.Gang
	outages []audit.Period
}

// newTrial starts a cluster. If it is to have controllers, each server gets one.
func newTrial(t *testing.T, options harness.Options) *trial {
	dir := harness.TempDir(t)
	r := &trial{
		journal: filepath.Join(dir, "journal"), config: filepath.Join(dir, "controller.hcl"),
		services: map[bool]*spec{}, gangs: map[string]audit.Gang{},
	}
	require.NoError(t, os.WriteFile(r.journal, nil, 0o644))
	require.NoError(t, os.WriteFile(r.config, []byte(baseConfig), 0o644))
	controlled := !options.NoController
	options.NoController = true
	r.c = harness.Start(t, options)
	for _, server := range r.c.Servers {
		if controlled {
			r.c.AddController(harness.ControllerSpec{ConfigFile: r.config, Env: []string{"NOMAD_ADDR=" + server.Address}})
		}
	}
	r.nomad = connect(t, r.c)
	r.witness, r.claims = watch(t, r.nomad), followClaims(t, r.c, r.gangIDs)
	return r
}

func (r *trial) gangIDs() []string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.Collect(maps.Keys(r.gangs))
}

// submit registers a job. A request that fails may have reached Nomad, and so counts as one more
// submission. A new job is checked against the index 0, and can't be submitted twice that way.
func (r *trial) submit(t *testing.T, s spec) {
	r.mutex.Lock()
	before, known := r.gangs[s.id]
	r.mutex.Unlock()
	gang, repeat := s.asked(), before.Revision == s.revision
	gang.Again = slices.Clone(before.Again)
	r.nomad.do(t, "Nomad to accept "+s.id, func(client *api.Client) error {
		_, _, err := client.Jobs().RegisterOpts(s.job(r.journal), &api.RegisterOptions{EnforceIndex: !known}, nil)
		if known && repeat {
			gang.Again = append(gang.Again, time.Now())
		}
		if repeat = true; err != nil && strings.Contains(err.Error(), api.RegisterEnforceIndexErrPrefix) {
			return nil
		}
		return err
	})
	if isGang(s.id) {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.gangs[s.id] = gang
	}
}

func (r *trial) stop(t *testing.T, id string, purge bool) {
	r.nomad.do(t, id+" to be stopped", func(client *api.Client) error {
		_, _, err := client.Jobs().Deregister(id, purge, nil)
		return err
	})
}

// observed is the evidence without the preemptions, which take longer to read. The reports are
// taken first, so that the journal has all that came before them.
func (r *trial) observed(t *testing.T) audit.Evidence {
	reports := r.claims.all()
	text, err := os.ReadFile(r.journal)
	require.NoError(t, err)
	journal, err := audit.ReadJournal(string(text))
	require.NoError(t, err)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return audit.Evidence{Gangs: maps.Clone(r.gangs), Journal: journal, Allocs: r.witness.testimony(), Reports: reports, Outages: slices.Clone(r.outages)}
}

func (r *trial) evidence(t *testing.T) audit.Evidence {
	e := r.observed(t)
	e.Preemptions = r.claims.preemptions(t)
	return e
}

func (r *trial) await(t *testing.T, what string, holds func(audit.Evidence) bool) {
	t.Helper()
	r.c.For(t).Eventually(what, func() bool { return holds(r.observed(t)) })
}

// settle waits until Nomad calls every job dead, or until no command has started for a long time.
func (r *trial) settle(t *testing.T) {
	starts := 0
	for progress := time.Now(); time.Since(progress) < harness.Patience && len(r.unfinished(t)) > 0; time.Sleep(time.Second) {
		if now := len(r.observed(t).Runs); now > starts {
			starts, progress = now, time.Now()
		}
	}
	r.nomad.do(t, "a list of allocations", func(client *api.Client) error {
		_, err := r.witness.list(client)
		return err
	})
}

func (r *trial) unfinished(t *testing.T) (ids []string) {
	var jobs []*api.JobListStub
	r.nomad.do(t, "a list of jobs", func(client *api.Client) (err error) {
		jobs, _, err = client.Jobs().List(nil)
		return err
	})
	// A gang between two attempts is dead for a moment, too.
	findings := audit.Check(r.evidence(t))
	for _, job := range jobs {
		if job.Status != "dead" || slices.ContainsFunc(findings, func(f audit.Finding) bool { return f.Kind == audit.Lost && audit.Submitted(f.Subject) == job.ID }) {
			ids = append(ids, job.ID)
		}
	}
	return ids
}

// leftovers collects garbage, and returns what is then left of the workload in Nomad and on the machine.
func (r *trial) leftovers(t *testing.T, client *api.Client) ([]string, error) {
	left, err := r.witness.list(client)
	if err == nil {
		err = client.System().GarbageCollect()
	}
	if err != nil {
		return nil, err
	}
	jobs, _, err := client.Jobs().List(nil)
	if err != nil {
		return nil, err
	}
	for _, job := range jobs {
		left = append(left, "job "+job.ID)
	}
	variables, _, err := client.Variables().List(nil)
	for _, v := range variables {
		if strings.HasPrefix(v.Path, "nomad/") || strings.HasPrefix(v.Path, "caravan/jobs/") {
			left = append(left, "variable "+v.Path)
		}
	}
	return append(left, harness.Leftovers(t, r.journal, slices.Collect(maps.Keys(r.witness.testimony()))...)...), err
}
