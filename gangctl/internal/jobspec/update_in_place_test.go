package jobspec_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
)

func server(t *testing.T, change func(*api.Job)) *jobspec.Job {
	job := jobtest.Held("server", jobtest.Group("g", 2, jobtest.Task("t", 500)))
	job.Type = new(api.JobTypeService)
	job.TaskGroups[0].Services = []*api.Service{{Name: "api", Provider: "nomad", Tags: []string{"a"}}}
	change(job)
	return jobtest.Read(t, job)
}

// admitAs returns a job's admitted form, both as we read it and as Nomad does.
func admitAs(t *testing.T, job *jobspec.Job) (*jobspec.Job, *api.Job) {
	raw, err := job.Spec.Admit(jobtest.Plan(job.Spec, "token"))
	require.NoError(t, err)
	return readBoth(t, raw)
}

func readBoth(t *testing.T, raw []byte) (*jobspec.Job, *api.Job) {
	job, err := jobspec.Read(raw)
	require.NoError(t, err)
	var source api.Job
	require.NoError(t, json.Unmarshal(raw, &source))
	return job, &source
}

func TestAChangeInPlaceGivesWhatAdmittingItWould(t *testing.T) {
	admitted, _ := admitAs(t, server(t, func(*api.Job) {}))
	for name, change := range map[string]func(*api.Job){
		"tag":          func(j *api.Job) { j.TaskGroups[0].Services[0].Tags = []string{"b"} },
		"priority":     func(j *api.Job) { j.Priority = new(70) },
		"kill_timeout": func(j *api.Job) { j.TaskGroups[0].Tasks[0].KillTimeout = new(time.Minute) },
		"kill_signal": func(j *api.Job) {
			j.TaskGroups[0].Tasks[0].KillSignal = "SIGTERM"
			j.TaskGroups[0].Constrain(api.NewConstraint("${attr.os.signals}", "set_contains", "SIGTERM"))
		},
		"restart":    func(j *api.Job) { j.TaskGroups[0].RestartPolicy = &api.RestartPolicy{Attempts: new(9)} },
		"disconnect": func(j *api.Job) { j.TaskGroups[0].Disconnect = &api.DisconnectStrategy{Replace: new(false)} },
	} {
		changed := server(t, change)
		require.True(t, admitted.Spec.CanUpdateInPlaceTo(changed.Spec), name)
		raw, err := admitted.UpdateInPlace(changed.Spec)
		require.NoError(t, err, name)
		updated, got := readBoth(t, raw)
		require.Equal(t, changed.Spec.Fingerprint, updated.Spec.Fingerprint, name)
		_, want := admitAs(t, changed)
		got.Constraints, want.Constraints = nil, nil
		require.Equal(t, want, got, name)
	}
}

func TestOtherChangesAreNotInPlace(t *testing.T) {
	running := server(t, func(*api.Job) {})
	for name, change := range map[string]func(*api.Job){
		"env":        func(j *api.Job) { j.TaskGroups[0].Tasks[0].Env = map[string]string{"A": "b"} },
		"count":      func(j *api.Job) { j.TaskGroups[0].Count = new(3) },
		"meta":       func(j *api.Job) { j.SetMeta("gang_walltime", "1h") },
		"no logs":    func(j *api.Job) { j.TaskGroups[0].Tasks[0].LogConfig = &api.LogConfig{Disabled: new(true)} },
		"connect":    func(j *api.Job) { j.TaskGroups[0].Services[0].Connect = &api.ConsulConnect{Native: true} },
		"rank's tag": func(j *api.Job) { j.TaskGroups[0].Services[0].Tags = []string{"${GANG_RANK}"} },
	} {
		require.False(t, running.Spec.CanUpdateInPlaceTo(server(t, change).Spec), name)
	}
}

func TestPreservedResourcesLoseOurPins(t *testing.T) {
	held := server(t, func(j *api.Job) { j.TaskGroups[0].Tasks[0] = jobtest.Task("t", 2000) })
	_, admitted := admitAs(t, held)
	_, again := readBoth(t, held.Raw)
	again.TaskGroups[0].Tasks[0].Resources = admitted.TaskGroups[0].Tasks[0].Resources
	require.Len(t, again.TaskGroups[0].Tasks[0].Resources.Devices, 2)
	raw, err := json.Marshal(again)
	require.NoError(t, err)
	preserved, _ := readBoth(t, raw)
	require.Equal(t, held.Spec.Fingerprint, preserved.Spec.Fingerprint)
}

func TestOurVersionsAreNotTagged(t *testing.T) {
	held := server(t, func(j *api.Job) { j.VersionTag = &api.JobVersionTag{Name: "golden"} })
	_, admitted := admitAs(t, held)
	require.Nil(t, admitted.VersionTag)
	raw, err := held.Hold(false)
	require.NoError(t, err)
	require.NotContains(t, string(raw), "golden")
}

func TestOnlyAnExplicitNeverRetryTurnsRestartsOff(t *testing.T) {
	off := func(j *api.Job) { j.Reschedule = &api.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)} }
	never := func(j *api.Job) {
		off(j)
		j.TaskGroups[0].RestartPolicy = &api.RestartPolicy{Attempts: new(0), Mode: new("fail")}
	}
	require.Equal(t, jobspec.Unlimited, server(t, off).Spec.Options.MaxRestarts)
	require.Equal(t, 0, server(t, never).Spec.Options.MaxRestarts)
	require.Equal(t, 5, server(t, func(j *api.Job) { never(j); j.SetMeta("gang_max_restarts", "5") }).Spec.Options.MaxRestarts)
}

func TestAGateHasAVariableOnlyWhereThePathCanBeServed(t *testing.T) {
	for id, want := range map[string]bool{"train": true, "a/b": true, "/train": false, "a//b": false, "a/": false, "llama3.1-8b": false, strings.Repeat("x", 110): false} {
		job := server(t, func(j *api.Job) { j.ID = &id })
		require.NoError(t, job.Spec.Problem, id)
		_, admitted := admitAs(t, job)
		require.Equal(t, want, len(admitted.TaskGroups[0].Tasks[1].Templates) > 0, id)
	}
}

func TestADerivedJobsIDHoldsAnyGroupName(t *testing.T) {
	derived := jobspec.DerivedID{Parent: jobspec.Key{ID: "a.b/c"}, Group: "my group/1", Number: 7, Tag: "abcdef"}
	require.NotContains(t, derived.Key().ID, " ")
	read, ok := jobspec.ParseDerivedID(derived.Key())
	require.True(t, ok)
	require.Equal(t, derived, read)
}

func TestAReplicaOfTheFirstReleaseKeepsItsUnfilledIndex(t *testing.T) {
	parent := server(t, func(j *api.Job) {
		j.SetMeta("gang_mode", "independent")
		j.TaskGroups[0].Tasks[0].Config["args"] = []any{"--shard=${NOMAD_ALLOC_INDEX}"}
	}).Spec
	derived := jobspec.DerivedID{Parent: jobspec.Key{ID: "server"}, Group: "g", Number: 1, Tag: "abcdef"}
	raw, err := parent.Derive(derived, 1)
	require.NoError(t, err)
	for _, shard := range []string{"--shard=1", "--shard=${NOMAD_ALLOC_INDEX}"} {
		running, _ := readBoth(t, []byte(strings.Replace(string(raw), "--shard=1", shard, 1)))
		again, err := parent.DeriveAgain(derived, running.Spec)
		require.NoError(t, err)
		require.Contains(t, string(again), shard)
	}
}

func TestTemplatesThatAGangCannotLiveWithGiveWarnings(t *testing.T) {
	for template, want := range map[string]string{
		`{{ range nomadService "api" }}{{ .Port }}{{ end }}`:        "lists the job's own services",
		`{{ with nomadVar "nomad/jobs/server/g" }}{{ . }}{{ end }}`: "members that gang_grow adds",
		`{{ with nomadVar "nomad/jobs/server" }}{{ . }}{{ end }}`:   "",
	} {
		warnings := server(t, func(j *api.Job) {
			j.SetMeta("gang_grow", "true")
			j.TaskGroups[0].SetMeta("gang_min", "1")
			j.TaskGroups[0].Tasks[0].Templates = []*api.Template{{EmbeddedTmpl: &template, DestPath: new("local/x")}}
		}).Spec.Differences()
		require.Equal(t, want == "", len(warnings) == 0, warnings)
		require.Contains(t, strings.Join(warnings, ""), want)
	}
}
