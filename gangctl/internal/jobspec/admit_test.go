package jobspec_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/internal/admission"
	"caravan/internal/names"
	"caravan/internal/seededtest"
)

func TestMain(m *testing.M) { seededtest.Main(m, 100) }

func drawTask(t *rapid.T, name string) *api.Task {
	task := jobtest.Task(name, rapid.SliceOfN(rapid.SampledFrom([]uint64{1, 500, 1000, 3000}), 0, 2).Draw(t, "counts")...)
	task.Driver = rapid.SampledFrom([]string{names.Driver, "raw_exec", "docker", "podman"}).Draw(t, "driver")
	task.Env = rapid.MapOfN(rapid.SampledFrom([]string{"RANK", "GANG_HOSTFILE", "X"}), rapid.String(), 0, 2).Draw(t, "env")
	if hook := rapid.SampledFrom([]string{"", "", "prestart", "poststop"}).Draw(t, "hook"); hook != "" {
		task.Lifecycle = &api.TaskLifecycle{Hook: hook}
	}
	if rapid.Bool().Draw(t, "extras") {
		task.Config["args"], task.Config["ports"] = []string{"a"}, []string{"http"}
		task.Templates = []*api.Template{{EmbeddedTmpl: new("x"), DestPath: new("local/x")}}
		task.Resources.Devices = append(task.Resources.Devices,
			&api.RequestedDevice{Name: "nvidia/gpu"}, &api.RequestedDevice{Name: "nvidia/gpu/A100 MIG 1g.5gb"})
	}
	return task
}

func drawJob(t *rapid.T) *api.Job {
	job := jobtest.Held("job")
	job.Type = new(rapid.SampledFrom([]string{"batch", "service"}).Draw(t, "type"))
	if rapid.Bool().Draw(t, "held twice") {
		job.Constraints = append(job.Constraints, job.Constraints[0])
	}
	for g := range rapid.IntRange(1, 3).Draw(t, "groups") {
		// Names that are numbers must not be taken for indexes.
		group := jobtest.Group(fmt.Sprint(2-g), rapid.IntRange(1, 3).Draw(t, "count"))
		for i := range rapid.IntRange(1, 3).Draw(t, "tasks") {
			group.Tasks = append(group.Tasks, drawTask(t, fmt.Sprint("t", i)))
		}
		if rapid.Bool().Draw(t, "extras") {
			group.Networks = []*api.NetworkResource{{DynamicPorts: []api.Port{{Label: "http"}}}}
			group.Scaling, group.Meta = &api.ScalingPolicy{Max: new(int64(9))}, map[string]string{"k": ""}
			group.Disconnect = &api.DisconnectStrategy{LostAfter: new(time.Hour)}
			group.Constraints = []*api.Constraint{{Operand: "distinct_hosts"}}
		}
		job.TaskGroups = append(job.TaskGroups, group)
	}
	return job
}

func mustRead(t require.TestingT, raw []byte, err error) *jobspec.Job {
	require.NoError(t, err)
	job, err := jobspec.Read(raw)
	require.NoError(t, err)
	return job
}

func TestHoldingIsTheInverseOfAdmitting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Every object that has a name gets a field from a later Nomad.
		raw := bytes.ReplaceAll(jobtest.Read(t, drawJob(t)).Raw, []byte(`"Name":`), []byte(`"Future":9007199254740993,"Name":`))
		held := mustRead(t, raw, nil)
		require.NoError(t, held.Spec.Problem)
		plan := jobtest.Plan(held.Spec, "token")
		plan.Groups[0].Count = rapid.IntRange(0, plan.Groups[0].Want).Draw(t, "staged")
		plan.TaskAPI = rapid.Bool().Draw(t, "task API")

		raw, err := held.Spec.Admit(plan)
		admitted := mustRead(t, raw, err)
		require.Equal(t, jobspec.Admitted, admitted.Form)
		require.Contains(t, string(raw), `"Future":9007199254740993`)
		if rapid.Bool().Draw(t, "resized") {
			raw, err = admitted.Resize(map[string]int{"2": 1}, plan)
			admitted = mustRead(t, raw, err)
		}
		require.False(t, admitted.Scaled)

		raw, err = admitted.Hold(false)
		back := mustRead(t, raw, err)
		require.Equal(t, jobspec.Held, back.Form)
		require.JSONEq(t, string(held.Raw), string(back.Raw))
		require.Equal(t, held.Spec.Fingerprint, admitted.Spec.Fingerprint)
	})
}

func admit(t *testing.T, job *api.Job) *api.Job {
	spec := jobtest.Read(t, job).Spec
	require.NoError(t, spec.Problem)
	raw, err := spec.Admit(jobtest.Plan(spec, "token"))
	require.NoError(t, err)
	admitted := &api.Job{}
	require.NoError(t, json.Unmarshal(raw, admitted))
	return admitted
}

func TestOnlyALoneMemberUnderOurDriverHasNoGate(t *testing.T) {
	other := jobtest.Task("t")
	other.Driver = "raw_exec"
	require.Len(t, admit(t, jobtest.Held("j", jobtest.Group("g", 1, jobtest.Task("t")))).TaskGroups[0].Tasks, 1)
	require.Equal(t, names.GateTask, admit(t, jobtest.Held("j", jobtest.Group("g", 2, jobtest.Task("t")))).TaskGroups[0].Tasks[1].Name)
	require.Equal(t, names.GateTask, admit(t, jobtest.Held("j", jobtest.Group("g", 1, other))).TaskGroups[0].Tasks[1].Name)
}

func TestAGateHasATemplateOnlyWhereItNeedsOne(t *testing.T) {
	for name, want := range map[string]struct {
		id, startup        string
		taskAPI            bool
		templates, version int
		variable           string
	}{
		"current drivers": {id: "j", taskAPI: true, version: 2, variable: "nomad/jobs/j/g/gang-gate"},
		"older drivers":   {id: "j", templates: 1, version: 1},
		"groups in order": {id: "j", startup: "in_order", taskAPI: true, templates: 1, version: 1},
		"no variable":     {id: "llama3.1", taskAPI: true, version: 1},
	} {
		job := jobtest.Held(want.id, jobtest.Group("g", 2, jobtest.Task("t")))
		if want.startup != "" {
			job.SetMeta("gang_startup", want.startup)
		}
		spec := jobtest.Read(t, job).Spec
		plan := jobtest.Plan(spec, "token")
		plan.TaskAPI = want.taskAPI
		raw, err := spec.Admit(plan)
		require.NoError(t, errors.Join(spec.Problem, err, json.Unmarshal(raw, job)), name)

		gate := job.TaskGroups[0].Tasks[1]
		decided, err := admission.Decode(gate.Env[admission.EnvKey])
		require.NoError(t, err, name)
		require.Len(t, gate.Templates, want.templates, name)
		require.Equal(t, want.version, decided.Version, name)
		require.Equal(t, want.variable, decided.RosterVariable, name)
		require.Equal(t, want.variable != "", gate.Identity != nil && gate.Identity.Env, name)
	}
}

func TestWholeGPUsAreConvertedAndMIGIsNot(t *testing.T) {
	task := jobtest.Task("t")
	task.Resources.Devices = []*api.RequestedDevice{{Name: "nvidia/gpu", Count: new(uint64(2))}, {Name: "nvidia/gpu/A100 MIG 1g.5gb"}}
	var blocks []string
	for _, block := range admit(t, jobtest.Held("j", jobtest.Group("g", 1, task))).TaskGroups[0].Tasks[0].Resources.Devices {
		blocks = append(blocks, fmt.Sprint(block.Name, " ", *block.Count))
	}
	require.Equal(t, []string{"nvidia/gpu/A100 MIG 1g.5gb 1", "nvidia/milligpu 1000", "nvidia/milligpu 1000"}, blocks)
}

func TestACountThatTheUserScaledSurvivesHolding(t *testing.T) {
	group := jobtest.Group("g", 2, jobtest.Task("t"))
	group.Scaling = &api.ScalingPolicy{Max: new(int64(3))}
	admitted := admit(t, jobtest.Held("j", group))
	admitted.TaskGroups[0].Count = new(5)
	scaled := jobtest.Read(t, admitted)
	require.True(t, scaled.Scaled)
	require.Equal(t, 5, scaled.Spec.Size())
	require.EqualValues(t, 5, *scaled.Spec.Source.TaskGroups[0].Scaling.Max)
}

func TestADamagedMarkIsInvalidAndIsStopped(t *testing.T) {
	admitted := admit(t, jobtest.Held("j", jobtest.Group("g", 2, jobtest.Task("t"))))
	admitted.Constraints[0].LTarget = admitted.Constraints[0].LTarget[:40]
	job := jobtest.Read(t, admitted)
	require.ErrorContains(t, job.Spec.Problem, "damaged")
	raw, err := job.Hold(false)
	require.True(t, mustRead(t, raw, err).Stop)
}

func TestOpensAdmittedJobV1(t *testing.T) {
	raw, err := os.ReadFile("testdata/admitted-v1.json")
	job := mustRead(t, raw, err)
	require.NoError(t, job.Spec.Problem)
	require.Equal(t, "token", job.Mark.Token)
	require.Equal(t, []jobspec.Share{{Task: "train", Milli: 500}}, job.Spec.Groups[0].Shares)
	require.Len(t, job.Spec.Source.TaskGroups[0].Tasks, 1)
	// Records hold fingerprints, so another one for the same job would restart it on an upgrade.
	require.Equal(t, "defab95a9e3ad6393e1b707c", job.Spec.Fingerprint)
}
