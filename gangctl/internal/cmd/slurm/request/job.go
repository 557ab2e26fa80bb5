package request

import (
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/slurmjob"
	"caravan/internal/names"
)

// killWait is the time from SIGTERM to SIGKILL. It is Slurm's default, and the most that a Nomad client allows by default.
const killWait = 30 * time.Second

const nodeName = "${node.unique.name}"

// job returns the held job. Its tasks get some variables.
func (r *Request) job(env map[string]string) (*jobspec.Job, error) {
	o := r.options
	job := &api.Job{
		ID: new(slurmjob.NomadID(r.public.ID)), Name: &r.name, Type: new(api.JobTypeBatch), NodePool: &r.partition.Pool,
		Priority: new(slurmjob.Priority(r.standing.Priority, o.Nice)), Meta: r.meta(), Constraints: r.constraints(),
	}
	// Nodes that are alike share a group. The nodes that --nodelist names come first, and have groups of their own.
	for rank, node := range r.layout.nodes {
		if rank > 0 && node == r.layout.nodes[rank-1] && rank != len(o.NodeList) {
			*job.TaskGroups[len(job.TaskGroups)-1].Count++
			continue
		}
		job.TaskGroups = append(job.TaskGroups, r.group(rank, env))
	}
	if o.Array != nil {
		job.TaskGroups[0].Count = new(len(o.Array.Indexes))
	}
	raw, err := json.Marshal(job)
	if err != nil {
		return nil, err
	}
	held, err := jobspec.WithHold(raw, r.Client.HomeNamespace())
	if err == nil && held.Spec.Problem != nil {
		err = fmt.Errorf("the job is invalid: %w", held.Spec.Problem)
	}
	return held, err
}

func (r *Request) meta() map[string]string {
	o := r.options
	meta := map[string]string{slurmjob.MetaKey: r.public.Encode(), "gang_max_restarts": "0"}
	maps.Copy(meta, r.dependencies)
	set := func(wanted bool, key, value string) {
		if wanted {
			meta[key] = value
		}
	}
	set(r.standing.Queue != "", "gang_queue", r.standing.Queue)
	set(r.standing.Preemptible != nil && !*r.standing.Preemptible, "gang_preemptible", "false")
	set(o.Time > 0, "gang_walltime", o.Time.String())
	set(o.Exclusive, "gang_exclusive", "true")
	set(o.Hold, "gang_paused", "true")
	set(!r.begin.IsZero(), "gang_begin", r.begin.UTC().Format(time.RFC3339))
	set(r.public.NoRequeue, "gang_requeue", "false")
	// A queue's default must not stop a job that is never to run again.
	set(r.public.NoRequeue, jobspec.MovableKey, "false")
	set(o.MailUser != "", "gang_notify_user", o.MailUser)
	set(o.MailTypes != nil, "gang_notify_on", strings.Join(o.MailTypes, ","))
	set(r.demand.countedGPUs(r.layout.nodes[0]) > 0, "gang_gpu_ids", names.GPUIDsOrdinals)
	set(len(r.layout.nodes) > 1, "gang_rank_order", "topology")
	if o.Array != nil {
		meta["gang_mode"], meta[jobspec.ArrayKey], meta[jobspec.ReuseMembersKey] = "independent", r.public.Array.Indexes, "true"
		set(o.Array.MaxParallel > 0, "gang_max_parallel", strconv.Itoa(o.Array.MaxParallel))
	}
	return meta
}

func (r *Request) constraints() (all []*api.Constraint) {
	if len(r.layout.nodes) > 1 {
		all = append(all, api.NewConstraint("", api.ConstraintDistinctHosts, "true"))
	}
	for _, choices := range r.features {
		all = append(all, oneOf("${meta."+names.NodeMetaFeatures+"}", choices))
	}
	for _, host := range r.options.Exclude {
		all = append(all, api.NewConstraint(nodeName, "!=", host))
	}
	if r.reservedNodes != nil {
		all = append(all, oneOf(nodeName, r.reservedNodes))
	}
	return all
}

func oneOf(attribute string, values []string) *api.Constraint {
	return api.NewConstraint(attribute, api.ConstraintSetContainsAny, strings.Join(values, ","))
}

// group returns one with a single member, for the node with a rank.
func (r *Request) group(rank int, env map[string]string) *api.TaskGroup {
	task := &api.Task{
		Name: slurmjob.Task, Driver: names.Driver, Config: map[string]any{"command": "gangctl", "args": []string{"member", "batch"}},
		Env: map[string]string{slurmjob.EnvNodeName: nodeName, slurmjob.EnvNodeAddress: "${attr.unique.network.ip-address}"}, Identity: &api.WorkloadIdentity{Env: true},
		KillSignal: "SIGTERM", KillTimeout: new(killWait), Resources: r.resources(r.layout.nodes[rank]),
	}
	maps.Copy(task.Env, env)
	if r.options.Array != nil {
		task.Config["args"] = []string{"member", "tasks", "--", "gangctl", "member", "batch"}
	}
	group := &api.TaskGroup{Name: new("main"), Count: new(1), Tasks: []*api.Task{task}}
	if rank > 0 {
		group.Name = new("from-" + strconv.Itoa(rank))
	}
	if rank < len(r.options.NodeList) {
		group.Constraints = []*api.Constraint{oneOf(nodeName, r.options.NodeList)}
	}
	if disk := r.options.DiskMiB; disk > *api.DefaultEphemeralDisk().SizeMB {
		group.EphemeralDisk = &api.EphemeralDisk{SizeMB: &disk}
	}
	return group
}

func (r *Request) resources(node slurmjob.Node) *api.Resources {
	resources := &api.Resources{CPU: new(node.CPUs * r.layout.mhzPerCPU), MemoryMB: &node.MemoryMiB}
	if r.site.ReserveCores {
		resources.CPU, resources.Cores = nil, &node.CPUs
	}
	if milli := node.GPUs*names.WholeGPU + r.demand.milli; milli > 0 {
		device := &api.RequestedDevice{Name: names.Vendor + "/" + names.MilliType, Count: new(uint64(milli))}
		if r.demand.gpuType != "" {
			device.Constraints = []*api.Constraint{
				api.NewConstraint("${device.attr."+names.AttrModel+"}", api.ConstraintRegex, r.site.ModelPattern(r.demand.gpuType)),
			}
		}
		resources.Devices = []*api.RequestedDevice{device}
	}
	return resources
}
