package loop

import (
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

func TestALateEventOfItsCollectionLeavesAPlainJobItsOutcome(t *testing.T) {
	job := &jobspec.Job{Key: jobspec.Key{Namespace: "default", ID: "plain"}, Form: jobspec.Plain, Index: 7, Dead: true}
	for collected, want := range map[bool]record.Outcome{true: record.Succeeded, false: record.Cancelled} {
		table := newJobTable(config.Default(), hclog.NewNullLogger())
		table.UnsavedOutcomes[job.Key] = record.Succeeded
		j := table.edit(job.Key)
		j.Removal = &nomad.Removal{Job: job, Collected: collected}
		table.notePlainOutcome(j)
		assert.Equal(t, want, table.RememberedOutcome(job.Key), "collected: %t", collected)
	}
}
