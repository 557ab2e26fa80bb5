package jobspec_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
)

func codeAfter(t *testing.T, change func(*api.Job, *api.TaskGroup, *api.Task)) string {
	task := jobtest.Task("t", 500)
	task.Templates = []*api.Template{{EmbeddedTmpl: new("text"), DestPath: new("local/run")}}
	job := jobtest.Held("j", jobtest.Group("g", 2, task))
	change(job, job.TaskGroups[0], task)
	return jobtest.Read(t, job).Spec.Code
}

// Records store it, and a run whose code seemed to have changed would lose its owner.
const codeOfTheSample = "fa1e0c86efd4770f20183dd78511464e"

func TestTheCodeOfAJobIsWhatDecidesItsCommands(t *testing.T) {
	require.Equal(t, codeOfTheSample, codeAfter(t, func(job *api.Job, group *api.TaskGroup, task *api.Task) {
		job.Priority, group.Count, task.Resources.MemoryMB = new(70), new(9), new(1024)
	}))
	script := []*api.Service{{Checks: []api.ServiceCheck{{Type: "script", Command: "id"}}}}
	for name, change := range map[string]func(*api.Job, *api.TaskGroup, *api.Task){
		"name":   func(job *api.Job, _ *api.TaskGroup, _ *api.Task) { job.Name = new("other") },
		"meta":   func(job *api.Job, _ *api.TaskGroup, _ *api.Task) { job.SetMeta("file", "other") },
		"check":  func(_ *api.Job, g *api.TaskGroup, _ *api.Task) { g.Services = script },
		"volume": func(_ *api.Job, g *api.TaskGroup, _ *api.Task) { g.Volumes = map[string]*api.VolumeRequest{"v": {}} },
		"dns": func(_ *api.Job, g *api.TaskGroup, _ *api.Task) {
			g.Networks = []*api.NetworkResource{{DNS: &api.DNSConfig{}}}
		},
		"config":    func(_ *api.Job, _ *api.TaskGroup, task *api.Task) { task.Config["args"] = []string{"x"} },
		"env":       func(_ *api.Job, _ *api.TaskGroup, task *api.Task) { task.Env = map[string]string{"PATH": "."} },
		"template":  func(_ *api.Job, _ *api.TaskGroup, task *api.Task) { task.Templates[0].EmbeddedTmpl = new("other") },
		"delimiter": func(_ *api.Job, _ *api.TaskGroup, task *api.Task) { task.Templates[0].RightDelim = new("]]") },
		"perms":     func(_ *api.Job, _ *api.TaskGroup, task *api.Task) { task.Templates[0].Perms = new("0777") },
		"artifact":  func(_ *api.Job, _ *api.TaskGroup, task *api.Task) { task.Artifacts = []*api.TaskArtifact{{}} },
		"action":    func(_ *api.Job, _ *api.TaskGroup, task *api.Task) { task.Actions = []*api.Action{{Command: "id"}} },
	} {
		require.NotEqual(t, codeOfTheSample, codeAfter(t, change), name)
	}
}

func TestALoginNameIsNoPartOfTheJobspec(t *testing.T) {
	job := jobtest.Read(t, jobtest.Held("j", jobtest.Group("g", 2, jobtest.Task("t", 500))))
	for login, want := range map[string]string{"ann": "ann", `DOM\a ${b}`: `DOM\a ${b}`, "a\nb": "", "": ""} {
		earlier, err := job.WithLogin("earlier")
		require.NoError(t, err)
		claimed, err := earlier.WithLogin(login)
		require.NoError(t, err)
		require.Equal(t, want, claimed.Login)
		require.Equal(t, job.Spec.Fingerprint, claimed.Spec.Fingerprint)
		require.NotContains(t, string(claimed.Spec.Raw), "caravan-login")
		require.Equal(t, jobspec.Held, claimed.Form)
	}
}
