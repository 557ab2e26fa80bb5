package jobspec_test

import (
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/internal/sched"
)

func TestInvalidJobsGetTheCauseAndTheFix(t *testing.T) {
	meta := func(key, value string) func(*api.Job) { return func(j *api.Job) { j.SetMeta(key, value) } }
	memory := func(value string) func(*api.Job) {
		return func(j *api.Job) { j.TaskGroups[0].Tasks[0].SetMeta("gang_gpu_memory", value) }
	}
	for want, change := range map[string]func(*api.Job){
		"count of 1500: ask for 1 to 1000":      func(j *api.Job) { j.TaskGroups[0].Tasks[0] = jobtest.Task("t", 1500) },
		"more than 64 GPUs":                     func(j *api.Job) { j.TaskGroups[0].Tasks[0] = jobtest.Task("t", 1000000) },
		"a system job can't be a gang":          func(j *api.Job) { j.Type = new("system") },
		"for a route: rename the job":           func(j *api.Job) { j.ID = new("ml/evaluate") },
		"more than 512 members needs a job ID":  func(j *api.Job) { j.ID, j.TaskGroups[0].Count = new(strings.Repeat("x", 110)), new(513) },
		"2049 members, and the limit is 2048":   func(j *api.Job) { j.TaskGroups[0].Count = new(2049) },
		"is 3, above its count of 2":            func(j *api.Job) { j.TaskGroups[0].SetMeta("gang_min", "3") },
		"move that constraint up to the job":    func(j *api.Job) { j.TaskGroups[0].Constraints, j.Constraints = j.Constraints, nil },
		"did you mean gang_walltime?":           meta("gang_waltime", "1h"),
		"belongs in the meta of a group":        meta("gang_min", "1"),
		`is "2 hours": write a length of time`:  meta("gang_walltime", "2 hours"),
		"write a whole number of 0 or more":     meta("gang_max_restarts", "-1"),
		`write "gang" or "independent"`:         meta("gang_mode", "solo"),
		"is for the members of an array":        meta("gang_after_member", "earlier"),
		"write job IDs with commas":             meta("gang_after_any", "a,,b"),
		"write a time with its zone":            meta("gang_begin", "2027-03-01T22:00:00"),
		"write each job as ID or ID+MINUTES":    meta("gang_after_start", "a,+5"),
		"with at most 527040 minutes":           meta("gang_after_start", "a+99999999999999999999"),
		"without control characters":            meta("gang_notify_user", "a@example.com\r\nBcc: b@example.com"),
		"with only commas between them":         meta("gang_notify_on", "BEGIN END"),
		"submit the job again with sbatch":      meta("caravan_slurm", "{}"),
		"would end it at the first drain":       func(j *api.Job) { j.SetMeta("gang_requeue", "false").Type = new("service") },
		"with a speed of 0 or more":             meta("gang_throughput", "H100=NaN"),
		"which is no group with members":        meta("gang_success", "nobody"),
		`is "10": write a size of 1MiB or more`: memory("10"),
		`is "1,5GiB": write a size`:             memory("1,5GiB"),
	} {
		job := jobtest.Held("j", jobtest.Group("g", 2, jobtest.Task("t", 500)))
		change(job)
		require.ErrorContains(t, jobtest.Read(t, job).Spec.Problem, want)
	}
}

func TestOptions(t *testing.T) {
	job := jobtest.Held("j", jobtest.Group("g", 2, jobtest.Task("t").SetMeta("gang_gpu_memory", "1.5GiB")).SetMeta("gang_ranked", "false"))
	job.Meta = map[string]string{"gang_after_success": "a, b", "gang_walltime": "2h", "gang_warn": "SIGUSR1@5m", "gang_throughput": "H100=3, T4=0"}
	spec := jobtest.Read(t, job).Spec
	require.NoError(t, spec.Problem)
	require.Equal(t, jobspec.Options{
		MaxRestarts: 3, Walltime: 2 * time.Hour, WarnSignal: "SIGUSR1", WarnBefore: 5 * time.Minute,
		After:      []jobspec.After{{Job: "a", On: sched.AfterSuccess}, {Job: "b", On: sched.AfterSuccess}},
		Throughput: map[string]float64{"H100": 3, "T4": 0},
	}, spec.Options)
	require.False(t, spec.Groups[0].Ranked)
	require.Equal(t, []jobspec.Share{{Task: "t", MemoryMiB: 1536}}, spec.Groups[0].Shares)
}

func TestOnlyAStartTakesADelay(t *testing.T) {
	job := jobtest.Held("j", jobtest.Group("g", 1, jobtest.Task("t")))
	job.Meta = map[string]string{"gang_after_any": "a+5", "gang_after_start": "b+5, c++, 7[2]+0"}
	require.Equal(t, []jobspec.After{
		{Job: "a+5", On: sched.AfterAny}, {Job: "b", On: sched.AfterStart, Delay: 5 * time.Minute},
		{Job: "c++", On: sched.AfterStart}, {Job: "7[2]", On: sched.AfterStart},
	}, jobspec.OptionsOf(job).After)
}

func TestFingerprintIgnoresOnlyWhatNomadSets(t *testing.T) {
	of := func(change func(*api.Job)) string {
		job := jobtest.Held("j", jobtest.Group("g", 2, jobtest.Task("t", 500)))
		change(job)
		return jobtest.Read(t, job).Spec.Fingerprint
	}
	same := of(func(*api.Job) {})
	require.Equal(t, same, of(func(j *api.Job) { j.Version, j.Stop, j.NomadTokenID = new(uint64(7)), new(true), new("other") }))
	require.NotEqual(t, same, of(func(j *api.Job) { j.TaskGroups[0].Tasks[0].Env = map[string]string{"EMPTY": ""} }))
}

func TestAServicesTagsSurviveScalingButNoOtherChange(t *testing.T) {
	tag := func(count int, milli uint64) string {
		job := jobtest.Held("j", jobtest.Group("g", count, jobtest.Task("t", milli)))
		job.Type, job.Meta = new("service"), map[string]string{"gang_mode": "independent"}
		derived := jobtest.Read(t, job).Spec.DerivedGroups("run")[0].DerivedID
		back, ok := jobspec.ParseDerivedID(derived.Key())
		require.True(t, ok)
		require.Equal(t, derived, back)
		return derived.Tag
	}
	require.Equal(t, tag(2, 500), tag(5, 500))
	require.NotEqual(t, tag(2, 500), tag(2, 400))
}

func FuzzMetaKeys(f *testing.F) {
	for _, seed := range [][2]string{{"gang_walltime", "1h"}, {"gang_throughput", "a=1,b=2"}, {"gang_warn", "SIGINT@1s"}, {"gang_gpu_memory", "1GB"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, key, value string) {
		for level := range 3 {
			job := jobtest.Held("j", jobtest.Group("g", 2, jobtest.Task("t", 500)))
			*[]*map[string]string{&job.Meta, &job.TaskGroups[0].Meta, &job.TaskGroups[0].Tasks[0].Meta}[level] = map[string]string{key: value}
			if spec := jobtest.Read(t, job).Spec; spec.Problem == nil {
				raw, err := spec.Admit(jobtest.Plan(spec, "token"))
				require.Equal(t, spec.Fingerprint, mustRead(t, raw, err).Spec.Fingerprint)
			} else {
				require.Contains(t, spec.Problem.Error(), "gang_")
			}
		}
	})
}

func TestNullBlocksAreRefused(t *testing.T) {
	for _, group := range []string{`null`, `{"Volumes": {"a": null}}`, `{"Tasks": [{"Resources": {"Devices": [null]}}]}`} {
		_, err := jobspec.Read([]byte(`{"TaskGroups": [` + group + `]}`))
		require.ErrorContains(t, err, "has a null")
	}
}
