package jobspec_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
)

// sketch is a batch gang of two members with one nvidia/gpu each, for a test to change.
type sketch struct {
	job   *api.Job
	group *api.TaskGroup
	task  *api.Task
}

func newSketch() sketch {
	task := jobtest.Task("t", 1)
	task.Resources.Devices[0].Name = "nvidia/gpu"
	group := jobtest.Group("g", 2, task)
	return sketch{jobtest.Held("j", group), group, task}
}

func (s sketch) service() sketch     { s.job.Type = new(api.JobTypeService); return s }
func (s sketch) single() sketch      { s.group.Count = new(1); return s }
func (s sketch) independent() sketch { s.job.SetMeta("gang_mode", "independent"); return s }

// differences checks that the job has the same ones as it is written and with its defaults.
func (s sketch) differences(t *testing.T) []string {
	raw, err := json.Marshal(s.job)
	require.NoError(t, err)
	written, err := jobspec.Read(raw)
	require.NoError(t, err)
	stored := jobtest.Read(t, s.job)
	require.NoError(t, stored.Spec.Problem)
	before, _ := json.Marshal(written.Spec.Source)
	require.Equal(t, stored.Spec.Differences(), written.Spec.Differences())
	after, _ := json.Marshal(written.Spec.Source)
	require.JSONEq(t, string(before), string(after), "a Spec is immutable")
	return stored.Spec.Differences()
}

func TestWhatIsNotKeptGivesOneWarning(t *testing.T) {
	rack := []*api.Affinity{{LTarget: "${meta.rack}", Operand: "=", RTarget: "r1"}}
	for name, test := range map[string]struct {
		change func(sketch)
		want   string
	}{
		"a group's restart": {func(s sketch) { s.group.RestartPolicy = &api.RestartPolicy{Attempts: new(10)} }, "the restart block"},
		"a task's restart":  {func(s sketch) { s.task.RestartPolicy = &api.RestartPolicy{Attempts: new(0), Mode: new("delay")} }, "the restart block"},
		"a job's reschedule": {
			func(s sketch) { s.job.Reschedule = &api.ReschedulePolicy{Delay: new(time.Minute)} }, "the reschedule block isn't followed",
		},
		"only no reschedule": {func(s sketch) { s.group.ReschedulePolicy = &api.ReschedulePolicy{Attempts: new(0)} }, `gang_max_restarts = "0"`},
		"a rolling update":   {func(s sketch) { s.service().job.Update = &api.UpdateStrategy{MinHealthyTime: new(time.Minute)} }, "update in turns"},
		"auto_revert":        {func(s sketch) { s.service().single().group.Update = &api.UpdateStrategy{AutoRevert: new(true)} }, "no auto_revert"},
		"migrate":            {func(s sketch) { s.service().job.Migrate = &api.MigrateStrategy{HealthCheck: new("task_states")} }, "move in turns"},
		"lost_after":         {func(s sketch) { s.group.Disconnect = &api.DisconnectStrategy{LostAfter: new(time.Hour)} }, "replace = false"},
		"scaling":            {func(s sketch) { s.group.Scaling = &api.ScalingPolicy{Max: new(int64(4))} }, "the scaling block is off"},
		"an affinity":        {func(s sketch) { s.task.Affinities = rack }, "an affinity only decides"},
		"a spread":           {func(s sketch) { s.job.Spreads = []*api.Spread{{Attribute: "${meta.rack}"}} }, "spread only decides"},
		"a gang's disk":      {func(s sketch) { s.group.EphemeralDisk = &api.EphemeralDisk{Sticky: new(true)} }, "another index"},
		"a batch job's disk": {func(s sketch) { s.single().group.EphemeralDisk = &api.EphemeralDisk{Migrate: new(true)} }, "to another node"},
		"a chosen GPU":       {func(s sketch) { s.task.Env = map[string]string{"CUDA_VISIBLE_DEVICES": "3"} }, "choose GPUs in the device block"},
		"unbooked GPUs": {
			func(s sketch) { s.task.Resources, s.task.Env = nil, map[string]string{"NVIDIA_VISIBLE_DEVICES": "all"} }, "books no GPU",
		},
		"a task's network": {
			func(s sketch) { s.task.Driver, s.task.Resources.Networks = "docker", []*api.NetworkResource{{}} }, "move it to the group",
		},
		"numa.devices": {func(s sketch) { s.task.Resources.NUMA = &api.NUMAResource{Devices: []string{"nvidia/gpu"}} }, "numa_node"},
		"a schedule":   {func(s sketch) { s.task.Schedule = &api.TaskSchedule{} }, "periodic job"},
		"a GPU's power": {func(s sketch) {
			s.task.Resources.Devices[0].Constraints = []*api.Constraint{{LTarget: "${device.attr.power}", Operand: "<", RTarget: "100 W"}}
		}, "power limit"},
		"an elastic group's GPU affinity": {func(s sketch) {
			s.group.SetMeta("gang_min", "1")
			s.task.Resources.Devices[0].Affinities = []*api.Affinity{{LTarget: "${device.model}", Operand: "=", RTarget: "H100"}}
		}, "an affinity only decides"},
		"per_alloc with growth": {func(s sketch) {
			s.job.SetMeta("gang_grow", "true")
			s.group.SetMeta("gang_min", "1").Volumes = map[string]*api.VolumeRequest{"v": {Type: "csi", PerAlloc: true}}
		}, "per_alloc"},
		"variables": {func(s sketch) {
			s.independent().task.Templates = []*api.Template{{EmbeddedTmpl: new(`{{ with nomadVar "nomad/jobs/j" }}{{ end }}`)}}
		}, "ACL policy"},
		"Vault in a periodic job": {func(s sketch) { s.job.Periodic, s.task.Vault = &api.PeriodicConfig{}, &api.Vault{} }, "nomad_job_id"},
		"an identity":             {func(s sketch) { s.independent().task.Identity = &api.WorkloadIdentity{Env: true} }, "nomad_job_id"},
		"an action":               {func(s sketch) { s.independent().task.Actions = []*api.Action{{Name: "a"}} }, "nomad action"},
		"a sticky volume": {
			func(s sketch) {
				s.independent().group.Volumes = map[string]*api.VolumeRequest{"v": {Type: "host", Sticky: true}}
			}, "sticky volume",
		},
		"canary_tags": {func(s sketch) {
			s.service().independent().job.Update = &api.UpdateStrategy{Canary: new(1), AutoPromote: new(true)}
			s.group.Services = []*api.Service{{Name: "s", CanaryTags: []string{"new"}}}
		}, "canary_tags"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSketch()
			test.change(s)
			warnings := s.differences(t)
			require.Len(t, warnings, 1)
			require.Contains(t, warnings[0], `group "g": `)
			require.Contains(t, warnings[0], test.want)
		})
	}
}

func TestWhatIsKeptGivesNoWarning(t *testing.T) {
	for name, change := range map[string]func(sketch){
		"a batch gang":           func(sketch) {},
		"a gang service":         func(s sketch) { s.service() },
		"an independent service": func(s sketch) { s.service().independent() },
		"never retry": func(s sketch) {
			s.job.SetMeta("gang_max_restarts", "0")
			s.group.RestartPolicy, s.job.Reschedule = &api.RestartPolicy{Attempts: new(0)}, &api.ReschedulePolicy{Attempts: new(0)}
		},
		"no deployments": func(s sketch) { s.service().group.Update = &api.UpdateStrategy{MaxParallel: new(0)} },
		"one server with a cache": func(s sketch) {
			s.service().single().job.Update = &api.UpdateStrategy{HealthyDeadline: new(9 * time.Minute)}
			s.group.EphemeralDisk = &api.EphemeralDisk{Sticky: new(true), Migrate: new(true)}
		},
		"replicas": func(s sketch) {
			s.service().independent().job.Update = &api.UpdateStrategy{MaxParallel: new(2), AutoRevert: new(true)}
			s.group.Migrate, s.group.Scaling = &api.MigrateStrategy{MaxParallel: new(2)}, &api.ScalingPolicy{Max: new(int64(4))}
		},
		"waiting for a member": func(s sketch) {
			s.group.Disconnect = &api.DisconnectStrategy{LostAfter: new(time.Hour), Replace: new(false)}
		},
		"all of its own GPUs": func(s sketch) {
			s.task.Env = map[string]string{"NVIDIA_VISIBLE_DEVICES": "all", "CUDA_VISIBLE_DEVICES": "0"}
		},
		"a gang's identity": func(s sketch) { s.task.Vault, s.task.Identity = &api.Vault{}, &api.WorkloadIdentity{Env: true} },
		"a GPU affinity": func(s sketch) {
			s.task.Resources.Devices[0].Affinities = []*api.Affinity{{LTarget: "${device.model}", Operand: "=", RTarget: "H100"}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSketch()
			change(s)
			require.Empty(t, s.differences(t))
		})
	}
}

func TestAWarningComesOnceForAllGroupsAndNotForDerivedJobs(t *testing.T) {
	s := newSketch().independent()
	s.job.Spreads = []*api.Spread{{Attribute: "${meta.rack}"}}
	s.job.AddTaskGroup(jobtest.Group("h", 1, jobtest.Task("t"))).AddTaskGroup(jobtest.Group("i", 1, jobtest.Task("t")))
	warnings := s.differences(t)
	require.Len(t, warnings, 1)
	require.Contains(t, warnings[0], `group "g" and 2 more: spread`)

	spec := jobtest.Read(t, s.job).Spec
	raw, err := spec.Derive(spec.DerivedGroups("token")[0].DerivedID, 0)
	require.NoError(t, err)
	derived, err := jobspec.Read(raw)
	require.NoError(t, err)
	require.NoError(t, derived.Spec.Problem)
	require.Empty(t, derived.Spec.Differences())
}
