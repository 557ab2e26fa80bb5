package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/localcluster"
	"caravan/internal/names"
)

const (
	taskName = "main"
	// patience allows for PyTorch's first import from a slow disk.
	patience = 4 * time.Minute
	// logDelay is how long after a task's end its last output may still arrive.
	logDelay = 3 * time.Second
)

// request is a held job of one group.
type request struct {
	command []string
	// members is 1 if 0. Each has milli of the cards, and no other GPU.
	members, milli int
	cards          []card
	memoryMB       int
	meta, env      map[string]string
}

// job is a request that has been submitted.
type job struct {
	request
	id      string
	cluster *localcluster.Cluster
	gangctl string
}

func (k *kit) submit(ctx context.Context, r request) (*job, error) {
	j := &job{request: r, id: k.newName("check"), cluster: k.cluster, gangctl: k.programs.Gangctl}
	j.members = max(j.members, 1)
	j.memoryMB = cmp.Or(j.memoryMB, min(4096, int(k.node.NodeResources.Memory.MemoryMB)/3))
	k.jobs = append(k.jobs, j)
	if _, _, err := k.cluster.API.Jobs().Register(j.spec(), new(api.WriteOptions).WithContext(ctx)); err != nil {
		return nil, fmt.Errorf("submit %s: %w", j.id, err)
	}
	return j, nil
}

func (j *job) spec() *api.Job {
	milli := uint64(j.milli)
	task := api.NewTask(taskName, names.Driver)
	task.Config = map[string]any{"command": j.command[0], "args": j.command[1:]}
	task.Env = map[string]string{"LD_LIBRARY_PATH": os.Getenv("LD_LIBRARY_PATH")}
	maps.Copy(task.Env, j.env)
	task.Resources = &api.Resources{MemoryMB: &j.memoryMB, Devices: []*api.RequestedDevice{{
		Name: "nvidia/milligpu", Count: &milli,
		Constraints: []*api.Constraint{api.NewConstraint("${device.attr.uuid}", "set_contains_any", strings.Join(uuids(j.cards), ","))},
	}}}
	spec := api.NewBatchJob(j.id, j.id, "global", 50).AddTaskGroup(api.NewTaskGroup("main", j.members).AddTask(task))
	spec.Meta = map[string]string{"gang_max_restarts": "0"}
	maps.Copy(spec.Meta, j.meta)
	return spec.Constrain(api.NewConstraint("${meta.gang_admitted}", "is_set", ""))
}

func uuids(cards []card) []string {
	var list []string
	for _, c := range cards {
		list = append(list, c.uuid)
	}
	return list
}

// member is a member of a job at one moment.
type member struct {
	stdout, stderr string
	events         []string
	ended          bool
}

// all returns the values of the member's whole lines that start with a key.
func (m member) all(key string) []string {
	var values []string
	for line := range strings.Lines(m.stdout) {
		line, whole := strings.CutSuffix(line, "\n")
		if first, value, _ := strings.Cut(line, " "); whole && first == key {
			values = append(values, value)
		}
	}
	return values
}

func (m member) said(key string) bool  { return len(m.all(key)) > 0 }
func (m member) get(key string) string { return strings.Join(m.all(key), ",") }

// number is 0 for a key that the member has not printed.
func (m member) number(key string) int {
	number, _ := strconv.Atoi(m.get(key))
	return number
}

// event returns the member's first task event that has some text, or "".
func (m member) event(text string) string {
	if i := slices.IndexFunc(m.events, func(event string) bool { return strings.Contains(event, text) }); i >= 0 {
		return m.events[i]
	}
	return ""
}

// lastWords has what most often explains a member's end.
func (m member) lastWords() string {
	return fmt.Sprintf("its last error: %q; its last events: %q", lastLines(m.stderr, 2), m.events[max(0, len(m.events)-3):])
}

// look returns the members that have been placed.
func (j *job) look(ctx context.Context) ([]member, error) {
	allocs, _, err := j.cluster.API.Jobs().Allocations(j.id, true, query(ctx))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", j.id, err)
	}
	slices.SortFunc(allocs, func(a, b *api.AllocationListStub) int { return cmp.Compare(a.Name, b.Name) })
	var members []member
	for _, alloc := range allocs {
		logs := filepath.Join(j.cluster.Nodes[0].Dir, "alloc", alloc.ID, "alloc", "logs", taskName)
		stdout, _ := os.ReadFile(logs + ".stdout.0") // No file, no output yet.
		stderr, _ := os.ReadFile(logs + ".stderr.0")
		m := member{
			stdout: string(stdout), stderr: string(stderr),
			ended: alloc.ClientStatus != api.AllocClientStatusPending && alloc.ClientStatus != api.AllocClientStatusRunning,
		}
		if state := alloc.TaskStates[taskName]; state != nil {
			for _, event := range state.Events {
				m.events = append(m.events, event.DisplayMessage)
			}
		}
		members = append(members, m)
	}
	return members, nil
}

// await returns the members once all meet a condition, and fails if one ends without. what completes
// "waiting for the task to".
func (j *job) await(ctx context.Context, limit time.Duration, what string, met func(member) bool) (members []member, err error) {
	var endedAt time.Time
	err = poll(ctx, limit, func() (bool, error) {
		if members, err = j.look(ctx); err != nil {
			return false, err
		}
		behind := slices.DeleteFunc(slices.Clone(members), met)
		if slices.ContainsFunc(behind, func(m member) bool { return m.ended }) && endedAt.IsZero() {
			endedAt = time.Now()
		}
		if len(behind) > 0 && !endedAt.IsZero() && time.Since(endedAt) > logDelay {
			return false, fmt.Errorf("the task ended and didn't %s; %s", what, lastWords(behind))
		}
		return len(members) == j.members && len(behind) == 0, nil
	})
	if errors.Is(err, errTimeout) {
		err = fmt.Errorf("%w waiting for the task to %s; %s; %s", err, what, j.status(ctx), lastWords(members))
	}
	return members, err
}

func lastWords(members []member) string {
	var all []string
	for _, m := range members {
		all = append(all, m.lastWords())
	}
	return strings.Join(all, "\n")
}

// awaitLine waits until all members have printed a key.
func (j *job) awaitLine(ctx context.Context, key string) ([]member, error) {
	return j.await(ctx, patience, fmt.Sprintf("print %q", key), func(m member) bool { return m.said(key) })
}

// statusJSON returns the controller's view of the job, or nothing.
func (j *job) statusJSON(ctx context.Context) []byte {
	cmd := exec.CommandContext(ctx, j.gangctl, "status", "-json", j.id)
	cmd.Env = append(localcluster.HostEnv(), j.cluster.Env()...)
	output, _ := cmd.Output() // The status is then unknown.
	return output
}

// status returns the job's state and reason.
func (j *job) status(ctx context.Context) string {
	status := struct{ State, Reason string }{State: "unknown"}
	_ = json.Unmarshal(j.statusJSON(ctx), &status)
	return fmt.Sprintf("the job is %s (%s)", status.State, status.Reason)
}

// complete runs a request until its members have said all, and returns them.
func (k *kit) complete(ctx context.Context, r request) ([]member, error) {
	j, err := k.submit(ctx, r)
	if err != nil {
		return nil, err
	}
	return j.awaitLine(ctx, "done")
}

// stopJobs returns when the present check's jobs hold nothing any more.
func (k *kit) stopJobs(ctx context.Context) error {
	jobs := k.jobs
	k.jobs = nil
	for _, j := range jobs {
		if _, _, err := j.cluster.API.Jobs().Deregister(j.id, false, new(api.WriteOptions).WithContext(ctx)); err != nil {
			return fmt.Errorf("stop %s: %w", j.id, err)
		}
	}
	for _, j := range jobs {
		err := poll(ctx, time.Minute, func() (bool, error) {
			members, err := j.look(ctx)
			return !slices.ContainsFunc(members, func(m member) bool { return !m.ended }), err
		})
		if err != nil {
			return fmt.Errorf("stop %s: %w", j.id, err)
		}
	}
	return nil
}
