package jobspec_test

import (
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
)

func TestAJobThatCannotMoveIsToldWhyIfItAskedTo(t *testing.T) {
	volume := func(s sketch, mode string) {
		s.group.Volumes = map[string]*api.VolumeRequest{"data": {Name: "data", Type: "csi", Source: "data", AccessMode: mode}}
	}
	for name, c := range map[string]struct {
		change   func(sketch)
		obstacle string
	}{
		"a batch gang":          {func(sketch) {}, ""},
		"a large array":         {func(s sketch) { s.independent().group.Count = new(1000) }, ""},
		"a batch job's volume":  {func(s sketch) { volume(s, "single-node-writer") }, ""},
		"a shared volume":       {func(s sketch) { volume(s.service().independent(), "multi-node-reader-only") }, ""},
		"a large gang":          {func(s sketch) { s.group.Count = new(129) }, "129 members"},
		"a sticky disk":         {func(s sketch) { s.group.EphemeralDisk = &api.EphemeralDisk{Sticky: new(true)} }, "ephemeral_disk"},
		"a service of one gang": {func(s sketch) { s.service().single() }, `gang_mode = "independent"`},
		"a replica's volume":    {func(s sketch) { volume(s.service().independent(), "single-node-writer") }, "access_mode"},
		"a bounded service":     {func(s sketch) { s.service().independent().job.SetMeta("gang_max_parallel", "2") }, "gang_max_parallel"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSketch()
			c.change(s)
			assert.NotContains(t, strings.Join(s.differences(t), "\n"), "never moved")
			s.job.SetMeta(jobspec.MovableKey, "true")
			obstacle, warnings := jobtest.Read(t, s.job).Spec.MoveObstacle(), strings.Join(s.differences(t), "\n")
			assert.Contains(t, obstacle, c.obstacle)
			assert.Contains(t, warnings, obstacle)
			assert.Equal(t, c.obstacle != "", strings.Contains(warnings, "never moved"), warnings)
		})
	}
}
