package report

import (
	"time"

	"caravan/internal/sched"
)

// GPU is a physical GPU.
type GPU struct {
	UUID   string `json:"uuid"`
	Node   string `json:"node"`
	NodeID string `json:"node_id"`
	Pool   string `json:"pool"`
	// Topology has the node's domain at each configured level, widest first.
	Topology   []Domain `json:"topology,omitempty"`
	Index      int      `json:"index"`
	Model      string   `json:"model"`
	MemoryMiB  int      `json:"memory_mib"`
	SliceMilli int      `json:"slice_milli"`
	Simulated  bool     `json:"simulated"`
	// Healthy is false for a GPU that gets no new work, and Cause then says why.
	Healthy bool   `json:"healthy"`
	Cause   string `json:"cause,omitempty"`
	// Unavailable is set if that is only for its node's sake, and says how the node is: "ineligible", "draining" or "down", for example.
	Unavailable string `json:"unavailable,omitempty"`
	BookedMilli int    `json:"booked_milli"`
	FreeMilli   int    `json:"free_milli"`
	// FragmentedMilli is this GPU's part of the free milli on its node that the expected
	// workload can't use.
	FragmentedMilli float64  `json:"fragmented_milli"`
	Holders         []Holder `json:"holders"`
	// Reservation names the advance reservation that has it now.
	Reservation string `json:"reservation,omitempty"`
}

// Domain is a place in the topology.
type Domain struct {
	Level string `json:"level"`
	Name  string `json:"name"`
}

// Holder is a task's share of a GPU. One that the caller may not read has only Milli.
type Holder struct {
	Milli     int    `json:"milli"`
	Namespace string `json:"namespace,omitempty"`
	Job       string `json:"job,omitempty"`
	// Parent is the job that Job was derived from, such as its array.
	Parent  string `json:"parent,omitempty"`
	Task    string `json:"task,omitempty"`
	AllocID string `json:"alloc_id,omitempty"`
	// Enforcement is what keeps the task to its share: "hard", "mps", "guard", "warn" or "unenforced",
	// or "whole" if it has all of the GPU.
	Enforcement string `json:"enforcement,omitempty"`
	// UsePercent is the part of the time in which the GPU has lately worked for this task, from 0 to 100. It is absent
	// where that is unknown.
	UsePercent *float64 `json:"use_percent,omitempty"`
}

// Queue is a queue and its use. Amounts are in GPUs.
type Queue struct {
	Name   string  `json:"name"`
	Parent string  `json:"parent,omitempty"`
	Quota  float64 `json:"quota"`
	// Limit is nil for a queue without one.
	Limit  *float64 `json:"limit"`
	Weight float64  `json:"weight"`
	Used   float64  `json:"used"`
	// Borrowed is the part of Used that is above Quota.
	Borrowed float64 `json:"borrowed"`
	// Unheld is the part of Used that jobs without the hold have.
	Unheld float64 `json:"unheld"`
	// Running and Waiting count gangs and independent members, and WaitingMembers is how many of Waiting are the
	// latter. Demand is what all that wait ask for.
	Demand         float64 `json:"demand"`
	Running        int     `json:"running"`
	Waiting        int     `json:"waiting"`
	WaitingMembers int     `json:"waiting_members,omitempty"`
	// RecentGPUHours is the decayed GPU time that fair share is based on.
	RecentGPUHours float64 `json:"recent_gpu_hours"`
	// Share is the queue's fraction, from 0 to 1, of the recent GPU time of it and its siblings.
	// FairShare is the fraction that it is entitled to.
	Share     float64 `json:"share"`
	FairShare float64 `json:"fair_share"`

	sched.PolicyReport
}

// WalltimeCheck says whether a queue allows a walltime.
type WalltimeCheck struct {
	// Refusal is "" if it does.
	Refusal string `json:"refusal"`
}

// Usage is the GPU time of one namespace in one queue since a moment.
type Usage struct {
	Queue          string    `json:"queue"`
	Namespace      string    `json:"namespace"`
	Since          time.Time `json:"since"`
	BookedGPUHours float64   `json:"booked_gpu_hours"`
	// SampledGPUHours is the part of the booked time whose use is known. UsedGPUHours is that part weighted by each
	// task's use. Unlike a bill's it is never null, since users' programs count on a number.
	SampledGPUHours float64 `json:"sampled_gpu_hours"`
	UsedGPUHours    float64 `json:"used_gpu_hours"`
}

// UseIsKnown reports whether UsedGPUHours says anything. An older release counted it without the sampled hours.
func (u Usage) UseIsKnown() bool { return u.SampledGPUHours > 0 || u.UsedGPUHours > 0 }

// Health is the state of one controller.
type Health struct {
	// OK is whether it can reach Nomad.
	OK      bool   `json:"ok"`
	Leader  bool   `json:"leader"`
	Version string `json:"version"`
	Problem string `json:"problem,omitempty"`
	// Time is that of the controller's clock.
	Time time.Time `json:"time,omitzero"`
	// Proxy is set if this controller runs one.
	Proxy   *ProxyHealth   `json:"proxy,omitempty"`
	History *HistoryHealth `json:"history,omitempty"`
	// Journal is set on the leader.
	Journal *JournalHealth `json:"journal,omitempty"`
	// UnixUsers is set if tasks run as their owners' Unix users.
	UnixUsers *UnixUsersHealth `json:"unix_users,omitempty"`
}
