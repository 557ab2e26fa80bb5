//go:build chaos

package chaos_test

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/e2e/chaos/audit"
)

const (
	taskName   = "main"
	gangPrefix = "gang-"
	// forever is the work, in seconds, of a command that is to be stopped.
	forever = 36000
)

// script writes the journal that audit.ReadJournal reads. When rank 0 is to crash, the rest of its
// gang waits for it, as that of a real one would. Ranks from WAIT_FROM on wait for a file first.
const script = `
attempt=$NOMAD_ALLOC_ID
if [ -s "$GANG_SECRET_FILE" ]; then read -r attempt <"$GANG_SECRET_FILE"; fi
write() { now=$(date +%s%N) && echo "$1 $now $NOMAD_ALLOC_ID $2" >>"$JOURNAL"; }
end() { trap '' INT TERM USR1; write $1; exit $2; }
write start "$NOMAD_JOB_ID $REVISION $attempt $CUDA_VISIBLE_DEVICES $CARAVAN_GPU_MILLI"
trap 'end stopped $STOP_CODE' INT TERM
trap 'sleep 0.5; end saved 0' USR1
if [ "$CRASHES" = always ] || [ "$CRASHES $GANG_ATTEMPT" = "once 1" ]; then
	if [ "$GANG_RANK" = 0 ]; then sleep 1; end crashed 3; fi
	if [ -z "$GANG_INDEX" ]; then WORK=36000; fi
fi
if [ -n "$WAIT_FOR" ] && [ "$GANG_RANK" -ge "$WAIT_FROM" ]; then
	until [ -e "$WAIT_FOR" ]; do sleep 1 & wait $!; done
fi
sleep "$WORK" &
wait $! && end done 0
`

// prepareScript takes longer for each index, so that a gang's members are ready at different times.
const prepareScript = `
sleep $((NOMAD_ALLOC_INDEX % 3 * 2))
echo "prepared $(date +%s%N) $NOMAD_ALLOC_ID" >>"$JOURNAL"
`

func isGang(job string) bool { return strings.HasPrefix(job, gangPrefix) }

// group is so many members with so many milli each. One with a minimum is elastic.
type group struct{ count, milli, min int }

// spec is a job of the workload.
type spec struct {
	id                          string
	groups                      []group
	seconds, revision, priority int
	held, independent, service  bool
	// grows, checkpoints and prepares stand for gang_grow, gang_checkpoint and a prestart task.
	grows, checkpoints, prepares bool
	// firstDecides names the first group in gang_success. The others then work until they are stopped.
	firstDecides bool
	// crashes is when rank 0 does: "", "once" or "always".
	crashes string
	// stopsWithZero makes the commands exit with 0 when they are stopped.
	stopsWithZero bool
	// waitFor is a file that the ranks from waitFrom on wait for, or "".
	waitFor  string
	waitFrom int
	// node, if set, limits the job to that node's first two GPUs, which other held jobs leave alone.
	node string
	// missingVolume asks for a CSI volume that doesn't exist, so that Nomad can never place the job.
	missingVolume bool
	after         audit.Dependency
	want          audit.State
}

// newGang returns a held batch job that is to succeed.
func newGang(name string, seconds int, groups ...group) spec {
	return spec{id: gangPrefix + name, groups: groups, seconds: seconds, revision: 1, priority: 50, held: true, want: audit.Succeeded}
}

func groupName(i int) string { return fmt.Sprint("group", i) }

func (s spec) members() (members int) {
	for _, group := range s.groups {
		members += group.count
	}
	return members
}

// asked describes the job to the audit.
func (s spec) asked() audit.Gang {
	gang := audit.Gang{Independent: s.independent, Service: s.service, Priority: s.priority, After: s.after, Want: s.want, Revision: s.revision}
	for i, group := range s.groups {
		gang.Groups = append(gang.Groups, audit.Group{Name: groupName(i), Count: group.count, Min: group.min, Prepares: s.prepares})
	}
	if s.firstDecides {
		gang.Success = groupName(0)
	}
	return gang
}

func (s spec) job(journal string) *api.Job {
	job := api.NewBatchJob(s.id, s.id, "global", s.priority)
	if s.service {
		job.Type = new(api.JobTypeService)
	}
	if s.held {
		job.Constrain(api.NewConstraint("${meta.gang_admitted}", "is_set", ""))
		job.Meta = s.options()
	}
	if s.node != "" {
		job.Constrain(api.NewConstraint("${node.unique.name}", "=", s.node))
	}
	for i := range s.groups {
		job.AddTaskGroup(s.taskGroup(i, journal))
	}
	return job
}

func (s spec) options() map[string]string {
	// A killed plugin can fail a task, and a gang that runs out of restarts would count as lost.
	meta := map[string]string{"gang_max_restarts": "100"}
	if s.crashes == "always" {
		meta["gang_max_restarts"] = "1"
	}
	if s.independent {
		meta["gang_mode"] = "independent"
	}
	if s.independent && !s.service {
		meta["gang_max_parallel"] = "4"
	}
	if s.grows {
		meta["gang_grow"] = "true"
	}
	if s.checkpoints {
		meta["gang_checkpoint"] = "SIGUSR1@20s"
	}
	if s.firstDecides {
		meta["gang_success"] = groupName(0)
	}
	if s.after.Job != "" {
		meta[map[audit.State]string{audit.Succeeded: "gang_after_success", audit.Failed: "gang_after_failure", "": "gang_after_any"}[s.after.On]] = s.after.Job
	}
	return meta
}

func (s spec) taskGroup(i int, journal string) *api.TaskGroup {
	group := api.NewTaskGroup(groupName(i), s.groups[i].count).AddTask(s.mainTask(i, journal))
	if least := s.groups[i].min; least > 0 {
		group.SetMeta("gang_min", strconv.Itoa(least))
	}
	if s.prepares {
		prepare := shellTask("prepare", prepareScript, journal)
		prepare.Lifecycle = &api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart}
		group.AddTask(prepare)
	}
	if s.service && s.independent {
		group.Update = &api.UpdateStrategy{MaxParallel: new(1), MinHealthyTime: new(time.Second)}
		group.Migrate = &api.MigrateStrategy{MaxParallel: new(1), MinHealthyTime: new(time.Second)}
	}
	if s.missingVolume {
		group.Volumes = map[string]*api.VolumeRequest{"data": {
			Name: "data", Type: "csi", Source: "mistyped", AccessMode: "single-node-writer", AttachmentMode: "file-system",
		}}
	}
	if !s.held {
		group.RestartPolicy = &api.RestartPolicy{Attempts: new(0)}
		group.ReschedulePolicy = &api.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)}
	}
	return group
}

func (s spec) mainTask(i int, journal string) *api.Task {
	task, seconds := shellTask(taskName, script, journal), s.seconds
	if s.firstDecides && i > 0 {
		seconds = forever
	}
	task.Env["REVISION"], task.Env["WORK"], task.Env["CRASHES"] = strconv.Itoa(s.revision), strconv.Itoa(seconds), cmp.Or(s.crashes, "never")
	task.Env["WAIT_FOR"], task.Env["WAIT_FROM"], task.Env["STOP_CODE"] = s.waitFor, strconv.Itoa(s.waitFrom), "130"
	if s.stopsWithZero {
		task.Env["STOP_CODE"] = "0"
	}
	device := &api.RequestedDevice{Name: "nvidia/milligpu", Count: new(uint64(s.groups[i].milli))}
	if s.node != "" {
		device.Constraints = []*api.Constraint{api.NewConstraint("${device.attr.index}", "<", "2")}
	} else if s.held {
		device.Constraints = []*api.Constraint{api.NewConstraint("${device.attr.index}", ">=", "2")}
	}
	task.Resources = &api.Resources{Devices: []*api.RequestedDevice{device}}
	return task
}

func shellTask(name, script, journal string) *api.Task {
	task := api.NewTask(name, "caravan").SetConfig("command", "/bin/sh").SetConfig("args", []string{"-c", script})
	task.Env, task.LogConfig = map[string]string{"JOURNAL": journal}, &api.LogConfig{Disabled: new(true)}
	return task
}
