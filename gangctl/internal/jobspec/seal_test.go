package jobspec_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/internal/admission"
	"caravan/internal/names"
	"caravan/internal/userproof"
	"caravan/internal/userproof/userprooftest"
)

func planAsAlice(spec *jobspec.Spec, key userproof.Key) jobspec.Plan {
	plan := jobtest.Plan(spec, "token")
	plan.RunAs = jobspec.RunAs{User: "alice", MinUID: 1000, Key: key, Fingerprint: spec.Fingerprint}
	return plan
}

// changed returns a job as Nomad would store it after a change.
func changed(t require.TestingT, raw []byte, change func(*api.Job)) []byte {
	var job api.Job
	require.NoError(t, json.Unmarshal(raw, &job))
	change(&job)
	return jobtest.Read(t, &job).Raw
}

func TestASealOutlastsDefaultsAndOurRewritesAndIsUndone(t *testing.T) {
	key, _ := userprooftest.NewKey(t)
	rapid.Check(t, func(t *rapid.T) {
		held := jobtest.Read(t, drawJob(t))
		plan := planAsAlice(held.Spec, key)
		raw, err := held.Spec.Admit(plan)
		admitted := mustRead(t, raw, err)
		require.True(t, admitted.IsSealed())
		require.Equal(t, held.Spec.Fingerprint, admitted.Spec.Fingerprint)

		urgent, err := jobspec.Read(changed(t, held.Raw, func(job *api.Job) { job.Priority, job.TaskGroups[0].Tasks[0].KillTimeout = new(90), new(time.Minute) }))
		require.NoError(t, err)
		updated, errUpdate := admitted.UpdateInPlace(urgent.Spec)
		grown, errGrow := admitted.Resize(map[string]int{held.Spec.Groups[0].Name: 9}, plan)
		require.NoError(t, errUpdate)
		require.NoError(t, errGrow)
		for _, version := range [][]byte{raw, updated, grown} {
			stored := changed(t, version, func(*api.Job) {})
			for _, group := range mustRead(t, stored, nil).Mark.Groups {
				tasks, err := jobspec.SealedTasks(stored, group.Name, key.Public())
				require.NoError(t, err)
				for _, task := range held.Spec.Groups[group.SpecIndex].Source.Tasks {
					require.Equal(t, task.Driver == names.Driver, tasks[task.Name].User == "alice")
				}
			}
		}
	})
}

func TestAChangeBreaksTheSeal(t *testing.T) {
	key, _ := userprooftest.NewKey(t)
	other, _ := userprooftest.NewKey(t)
	held := jobtest.Read(t, jobtest.Held("job", jobtest.Group("g", 2, jobtest.Task("main"))))
	raw, err := held.Spec.Admit(planAsAlice(held.Spec, key))
	require.NoError(t, err)
	template := &api.Template{EmbeddedTmpl: new("BASH_ENV=x"), DestPath: new("../alloc/env")}
	for name, change := range map[string]func(job *api.Job, group *api.TaskGroup, main, gate *api.Task){
		"ID":        func(job *api.Job, _ *api.TaskGroup, _, _ *api.Task) { job.ID = new("copy") },
		"namespace": func(job *api.Job, _ *api.TaskGroup, _, _ *api.Task) { job.Namespace = new("other") },
		"name":      func(job *api.Job, _ *api.TaskGroup, _, _ *api.Task) { job.Name = new("other") },
		"job meta":  func(job *api.Job, _ *api.TaskGroup, _, _ *api.Task) { job.SetMeta("k", "") },
		"meta":      func(_ *api.Job, group *api.TaskGroup, _, _ *api.Task) { group.SetMeta("k", "v") },
		"DNS": func(_ *api.Job, group *api.TaskGroup, _, _ *api.Task) {
			group.Networks[0].DNS = &api.DNSConfig{Servers: []string{"127.0.0.2"}}
		},
		"volume": func(_ *api.Job, group *api.TaskGroup, _, _ *api.Task) {
			group.Volumes = map[string]*api.VolumeRequest{"v": {Source: "v"}}
		},
		"task":     func(_ *api.Job, group *api.TaskGroup, _, _ *api.Task) { group.AddTask(jobtest.Task("more")) },
		"command":  func(_ *api.Job, _ *api.TaskGroup, main, _ *api.Task) { main.Config["command"] = "false" },
		"user":     func(_ *api.Job, _ *api.TaskGroup, main, _ *api.Task) { main.User = "bob" },
		"variable": func(_ *api.Job, _ *api.TaskGroup, main, _ *api.Task) { main.Env["LD_PRELOAD"] = "x" },
		"template": func(_ *api.Job, _ *api.TaskGroup, main, _ *api.Task) { main.Templates = []*api.Template{template} },
		"artifact": func(_ *api.Job, _ *api.TaskGroup, main, _ *api.Task) {
			main.Artifacts = []*api.TaskArtifact{{GetterSource: new("http://127.0.0.1/x")}}
		},
		"the gate's template": func(_ *api.Job, _ *api.TaskGroup, _, gate *api.Task) { gate.Templates[0].LeftDelim = new("[[") },
	} {
		_, err := jobspec.SealedTasks(changed(t, raw, func(job *api.Job) {
			group := job.TaskGroups[0]
			change(job, group, group.Tasks[0], group.Tasks[1])
		}), "g", key.Public())
		assert.ErrorContains(t, err, "changed after its admission", name)
	}
	_, err = jobspec.SealedTasks(raw, "g", other.Public())
	require.Error(t, err)
	_, err = jobspec.SealedTasks(held.Raw, "g", key.Public())
	require.ErrorContains(t, err, "not admitted to run as its owner")
}

func TestAGroupThatIsAddedToAChangedJobGetsNoSeal(t *testing.T) {
	key, _ := userprooftest.NewKey(t)
	held := jobtest.Read(t, jobtest.Held("job", jobtest.Group("g", 2, jobtest.Task("main"))))
	plan := planAsAlice(held.Spec, key)
	raw, err := held.Spec.Admit(plan)
	require.NoError(t, err)
	forged := mustRead(t, changed(t, raw, func(job *api.Job) { job.TaskGroups[0].Tasks[0].Config["command"] = "false" }), nil)
	grown, err := forged.Resize(nil, plan)
	require.NoError(t, err)
	_, err = jobspec.SealedTasks(grown, jobspec.AddedGroupName("g", 1), key.Public())
	assert.ErrorContains(t, err, "not admitted to run as its owner")
}

func TestTheDriverIsToldOfAnOwnersScripts(t *testing.T) {
	task := jobtest.Task("main")
	task.Services = []*api.Service{{Checks: []api.ServiceCheck{{Type: "script", Command: "check", Args: []string{"${NOMAD_TASK_DIR}"}}}}}
	task.Templates = []*api.Template{{ChangeScript: &api.ChangeScript{Command: new("reload")}}}
	held := jobtest.Read(t, jobtest.Held("job", jobtest.Group("g", 1, task)))
	raw, err := held.Spec.Admit(planAsAlice(held.Spec, userproof.Key{}))
	require.NoError(t, err)
	var job api.Job
	require.NoError(t, json.Unmarshal(raw, &job))
	encoded := job.TaskGroups[0].Tasks[0].Env[admission.EnvKey]
	assert.NotContains(t, encoded, "${", "Nomad would interpolate it")
	decided, err := admission.Decode(encoded)
	require.NoError(t, err)
	assert.Equal(t, 3, decided.Version, "an older driver must refuse the task")
	assert.True(t, decided.Owner.HasScript([]string{"check", "/local"}, map[string]string{"NOMAD_TASK_DIR": "/local"}))
	assert.True(t, decided.Owner.HasScript([]string{"reload"}, nil))
	assert.False(t, decided.Owner.HasScript([]string{"reload", "now"}, nil))
}

func TestWhatKeepsAJobFromRunningAsAUser(t *testing.T) {
	check := func(driver, named, user string, others ...string) error {
		task := jobtest.Task("main")
		task.Driver, task.User = driver, named
		return jobtest.Read(t, jobtest.Held("job", jobtest.Group("g", 1, task))).Spec.CheckRunAs(user, others)
	}
	require.NoError(t, check(names.Driver, "", "alice"))
	require.NoError(t, check(names.Driver, "alice", "alice"))
	require.NoError(t, check("docker", "www", "alice", "docker"))
	require.ErrorContains(t, check(names.Driver, "bob", "alice"), `names the user "bob", and its owner's tasks run as "alice"`)
	require.ErrorContains(t, check(names.Driver, "bob", ""), "run as the node's default user")
	require.ErrorContains(t, check("raw_exec", "", "alice", "docker"), "other_drivers")
}
