// Package slurmjob is what a job that was submitted with Slurm's commands carries beyond a plain held job. The
// commands write it, and the controller and the job's members read it.
//
// Such a job's ID in Nomad is its number, such as "1234". It has one member for each node, in rank order, and each
// member has the one task Task.
package slurmjob

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
)

const (
	// MetaKey is the key of the job's meta that has the encoded Job, and EnvJob is where Nomad shows it to a task.
	MetaKey = "caravan_slurm"
	EnvJob  = "NOMAD_META_" + MetaKey
	// EnvNodeName is a task's variable with the name of its Nomad node.
	EnvNodeName = "CARAVAN_NODE_NAME"
	// EnvNodeAddress has the address of that node, which a gang of one is not told otherwise.
	EnvNodeAddress = "CARAVAN_NODE_ADDRESS"
	// Task is the name of each member's task.
	Task = "main"

	jobVersion = 1
)

// Job is what anybody who may read the job may know of it. It is as it was submitted: the walltime, the priority and
// the queue can change later, and are the controller's to tell. Its name is the Nomad job's.
type Job struct {
	Version int `json:"version"`
	// ID is that of the job, or of the whole array.
	ID      int64  `json:"id"`
	Cluster string `json:"cluster"`

	Partition   string `json:"partition"`
	Account     string `json:"account,omitempty"`
	QOS         string `json:"qos,omitempty"`
	Comment     string `json:"comment,omitempty"`
	Constraint  string `json:"constraint,omitempty"`
	Dependency  string `json:"dependency,omitempty"`
	Reservation string `json:"reservation,omitempty"`
	Nice        int    `json:"nice,omitempty"`
	Exclusive   bool   `json:"exclusive,omitempty"`
	NoRequeue   bool   `json:"no_requeue,omitempty"`
	// ReservationStart is the start of the reservation in Unix seconds, if the job has that as its begin time.
	ReservationStart int64 `json:"reservation_start,omitempty"`

	// Nodes has what the job holds on each of its nodes, by rank.
	Nodes       []Node `json:"nodes"`
	CPUsPerTask int    `json:"cpus_per_task"`
	// MemoryPerCPUMiB is 0 if the memory was asked for by the node or by the GPU.
	MemoryPerCPUMiB int `json:"memory_per_cpu_mib,omitempty"`
	// GPUType is the type that was asked for, or "".
	GPUType string `json:"gpu_type,omitempty"`
	Array   *Array `json:"array,omitempty"`

	// Interactive marks a job of salloc or srun, whose commands come through Nomad's exec and not from a script.
	Interactive bool `json:"interactive,omitempty"`
	// Command is the script's path on the submitter's machine, or the program of an interactive job. It is "" for a
	// script from --wrap or from standard input.
	Command    string `json:"command,omitempty"`
	SubmitHost string `json:"submit_host"`
	SubmitDir  string `json:"submit_dir"`
	// WorkDir is absolute. The three streams are patterns for FileName, and may be relative to it. Error is "" where
	// it goes to Output, and Input is "" for none.
	WorkDir string `json:"work_dir"`
	Output  string `json:"output,omitempty"`
	Error   string `json:"error,omitempty"`
	Input   string `json:"input,omitempty"`
	Append  bool   `json:"append,omitempty"`
	Umask   int    `json:"umask"`

	// WalltimeSeconds is 0 unless the submitter gave one.
	WalltimeSeconds int      `json:"walltime_seconds,omitempty"`
	Warning         *Warning `json:"warning,omitempty"`
}

// Node is what a job holds on one node.
type Node struct {
	Tasks     int `json:"tasks"`
	CPUs      int `json:"cpus"`
	MemoryMiB int `json:"memory_mib"`
	// GPUs counts whole ones. A job with Shards has a fraction of one GPU instead.
	GPUs   int `json:"gpus,omitempty"`
	Shards int `json:"shards,omitempty"`
}

// Array describes the tasks of a job array. Their indexes are in the job's gang_array too, which derived jobs lack.
type Array struct {
	// Indexes is a list for jobspec.ParseIndexes, of Count indexes.
	Indexes string `json:"indexes"`
	Count   int    `json:"count"`
	// Step is SLURM_ARRAY_TASK_STEP.
	Step int `json:"step"`
}

// Warning is the signal of --signal, which comes some time before the end of the walltime.
type Warning struct {
	// Signal is a name such as SIGUSR1.
	Signal        string `json:"signal"`
	SecondsBefore int    `json:"seconds_before"`
	// BatchOnly sends it to the script's shell alone. Otherwise it goes to the tasks of the steps alone.
	BatchOnly bool `json:"batch_only,omitempty"`
}

// TaskID returns the SLURM_JOB_ID of the array's task with a rank, which is its place among the indexes. Those
// numbers follow the array's own.
func (j *Job) TaskID(rank int) int64 { return j.ID + 1 + int64(rank) }

// Total returns the sum over the job's nodes.
func (j *Job) Total() (sum Node) {
	for _, n := range j.Nodes {
		sum = Node{sum.Tasks + n.Tasks, sum.CPUs + n.CPUs, sum.MemoryMiB + n.MemoryMiB, sum.GPUs + n.GPUs, sum.Shards + n.Shards}
	}
	return sum
}

// NomadID returns the ID in Nomad of the job with a number.
func NomadID(id int64) string { return strconv.FormatInt(id, 10) }

// Encode returns the value of MetaKey. It is base64, since Nomad would interpolate users' text in a meta value.
func (j Job) Encode() string {
	j.Version = jobVersion
	text, _ := json.Marshal(j) // A Job has only strings, numbers and booleans.
	return base64.StdEncoding.EncodeToString(text)
}

// Decode is the inverse of Encode.
func Decode(value string) (*Job, error) {
	job := &Job{}
	text, err := base64.StdEncoding.DecodeString(value)
	if err == nil {
		err = json.Unmarshal(text, job)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("read the meta key %s: %w", MetaKey, err)
	case job.Version != jobVersion:
		return nil, fmt.Errorf("the meta key %s has the format %d, and this gangctl knows %d: upgrade it", MetaKey, job.Version, jobVersion)
	case len(job.Nodes) == 0:
		return nil, fmt.Errorf("the meta key %s describes a job without nodes", MetaKey)
	}
	return job, nil
}
