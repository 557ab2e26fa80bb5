package sched

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

const (
	// maxModelNames is how many different GPU models all queues together may name.
	maxModelNames = 16
	// maxHostLimit is the largest limit on CPU or memory.
	maxHostLimit = 1e15
)

// QueuePolicy is what a queue allows beyond its count of GPUs. It holds for the queues below too, and
// its limits count all that they hold. The zero value allows everything.
type QueuePolicy struct {
	// DefaultWalltime and MaxWalltime are 0 for none. See Config.Walltimes.
	DefaultWalltime, MaxWalltime Seconds
	// CPULimit and MemoryLimit are in the units of Resources, or nil.
	CPULimit, MemoryLimit *int64
	Models                []ModelShare
	// EachUser limits every user alike. Users replaces some of those limits for the users that it names.
	EachUser UserLimits
	Users    map[string]UserLimits
	// UserFairShare lets the users with the least recent GPU time go first, among gangs of one priority.
	UserFairShare bool
}

// ModelShare is a queue's quota and limit for the GPUs of one model.
type ModelShare struct {
	// Name stands for every model that NamesModel finds it in.
	Name string
	// Quota is the GPUs of the model that the queue is guaranteed. Once any queue has such a quota,
	// Queue.Quota no longer counts that model in any queue.
	Quota float64
	Limit *float64
}

// UserLimits is what one user may have in a queue. A nil field is no limit.
type UserLimits struct {
	GPUs *float64 `json:"gpus,omitempty"`
	// Running counts each member of an array, and Waiting counts an array once.
	Running *int `json:"running_jobs,omitempty"`
	Waiting *int `json:"waiting_jobs,omitempty"`
}

// NamesModel reports whether a name stands for a GPU model: "a100" for "NVIDIA A100-SXM4-40GB", and "A10" not.
func NamesModel(name, model string) bool {
	return strings.Contains(spacedWords(model), spacedWords(name))
}

func spacedWords(name string) string {
	parts := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return " " + strings.Join(parts, " ") + " "
}

// limitsOf returns the limits of one user.
func (p *QueuePolicy) limitsOf(user string) UserLimits {
	own := p.Users[user]
	return UserLimits{cmp.Or(own.GPUs, p.EachUser.GPUs), cmp.Or(own.Running, p.EachUser.Running), cmp.Or(own.Waiting, p.EachUser.Waiting)}
}

func (p *QueuePolicy) limitsUsers() bool { return p.EachUser != UserLimits{} || len(p.Users) > 0 }

// needsCounters reports whether a decision must count more than the queue's GPUs.
func (p *QueuePolicy) needsCounters() bool {
	return p.CPULimit != nil || p.MemoryLimit != nil || len(p.Models) > 0 || p.limitsUsers() || p.UserFairShare
}

// checkPolicy reports the faults of a queue's policy. modelNames collects those of all queues so far.
func (c Config) checkPolicy(q Queue, modelNames map[string]bool, report reporter) {
	c.checkWalltimes(q, report)
	if limit := q.CPULimit; limit != nil && (*limit < 0 || *limit > maxHostLimit) {
		report("cpu_limit", "cpu_limit %d must be from 0 to %d MHz", *limit, int64(maxHostLimit))
	}
	if limit := q.MemoryLimit; limit != nil && (*limit < 0 || *limit > maxHostLimit) {
		report("memory_limit", "memory_limit %d must be from 0 to %d MiB", *limit, int64(maxHostLimit))
	}
	for i, m := range q.Models {
		words := spacedWords(m.Name)
		if strings.TrimSpace(words) == "" || slices.ContainsFunc(q.Models[:i], func(o ModelShare) bool { return spacedWords(o.Name) == words }) {
			report("", "model %q needs a name of its own, such as \"H100\"", m.Name)
		}
		if !modelNames[words] && len(modelNames) == maxModelNames {
			report("", "model %q is one too many: all queues together may name %d", m.Name, maxModelNames)
		}
		modelNames[words] = true
		c.checkModelShare(q, m, report)
	}
	checkUserLimits("each_user", q.EachUser, report)
	for _, user := range slices.Sorted(maps.Keys(q.Users)) {
		checkUserLimits(fmt.Sprintf("user %q", user), q.Users[user], report)
	}
}

func isGPUCount(gpus float64) bool { return finiteAndNotNegative(gpus) && gpus <= MaxQueueGPUs }

func (c Config) checkModelShare(q Queue, m ModelShare, report reporter) {
	below := map[string]float64{}
	for _, other := range slices.Backward(c.Queues) {
		below[other.Parent] += max(other.modelQuota(m.Name), below[other.Name])
	}
	switch children := below[q.Name]; {
	case !isGPUCount(m.Quota) || m.Limit != nil && !isGPUCount(*m.Limit):
		report("", "the quota and the limit of model %q must be from 0 to %d GPUs", m.Name, int(MaxQueueGPUs))
	case m.Quota == 0 && m.Limit == nil:
		report("", "model %q needs a limit, or a quota above 0", m.Name)
	case m.Limit != nil && m.Quota > *m.Limit:
		report("", "the quota %g of model %q is above its limit %g", m.Quota, m.Name, *m.Limit)
	case q.Limit != nil && m.Quota > *q.Limit:
		report("", "the quota %g of model %q is above the queue's limit %g", m.Quota, m.Name, *q.Limit)
	case m.Quota > 0 && toMilli(children) > toMilli(m.Quota):
		report("", "its children's quotas of model %q add up to %g, above its own quota %g", m.Name, children, m.Quota)
	case m.Limit != nil && toMilli(children) > toMilli(*m.Limit):
		report("", "its children's quotas of model %q add up to %g, above its limit %g", m.Name, children, *m.Limit)
	}
}

func (p *QueuePolicy) modelQuota(name string) float64 {
	for _, m := range p.Models {
		if spacedWords(m.Name) == spacedWords(name) {
			return m.Quota
		}
	}
	return 0
}

func checkUserLimits(block string, l UserLimits, report reporter) {
	if l.GPUs != nil && !isGPUCount(*l.GPUs) {
		report("", "gpus in %s is %g, and must be from 0 to %d", block, *l.GPUs, int(MaxQueueGPUs))
	}
	if l.Running != nil && *l.Running < 0 {
		report("", "running_jobs in %s is %d, and must not be negative", block, *l.Running)
	}
	if l.Waiting != nil && *l.Waiting < 1 {
		report("", "waiting_jobs in %s is %d, and must be 1 or more", block, *l.Waiting)
	}
}
