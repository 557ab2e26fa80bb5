package sched

import (
	"fmt"
	"path"
	"slices"
)

// MaxQueueGPUs is the largest quota or limit.
const MaxQueueGPUs = 1e9

// QueueProblem is a fault in the definition of a queue.
type QueueProblem struct {
	// Index is into Config.Queues.
	Index int
	// Setting is the config file's name for what is at fault, or "" for the queue as a whole.
	Setting string
	Text    string
}

func (p QueueProblem) Error() string { return p.Text }

// CheckQueues returns every problem of the queues.
func (c Config) CheckQueues() []QueueProblem {
	var problems []QueueProblem
	seen, modelNames, defaults := map[string]bool{}, map[string]bool{}, map[string]string{}
	for i, q := range c.Queues {
		report := func(setting, format string, args ...any) {
			problems = append(problems, QueueProblem{i, setting, fmt.Sprintf("queue %q: ", q.Name) + fmt.Sprintf(format, args...)})
		}
		if q.Name == "" || seen[q.Name] {
			report("", "each queue needs a name of its own, at whatever depth")
		}
		if q.Parent != "" && !seen[q.Parent] {
			report("", "its parent %q is not defined before it", q.Parent)
		}
		seen[q.Name] = true
		c.checkAmounts(q, report)
		c.checkPolicy(q, modelNames, report)
		c.checkRounds(q, report)
		checkIdlePolicy(q.Idle, report)
		c.checkNamespaces(q, defaults, report)
	}
	return problems
}

type reporter func(setting, format string, args ...any)

func (c Config) checkAmounts(q Queue, report reporter) {
	if !finiteAndNotNegative(q.Weight) || q.Weight == 0 {
		report("weight", "weight %g must be more than 0", q.Weight)
	}
	if !finiteAndNotNegative(q.Quota) || q.Quota > MaxQueueGPUs {
		report("quota", "quota %g must be from 0 to %d GPUs", q.Quota, int(MaxQueueGPUs))
	}
	switch {
	case q.Limit == nil:
	case !finiteAndNotNegative(*q.Limit) || *q.Limit > MaxQueueGPUs:
		report("limit", "limit %g must be from 0 to %d GPUs", *q.Limit, int(MaxQueueGPUs))
	case q.Quota > *q.Limit:
		report("quota", "quota %g is above its limit %g", q.Quota, *q.Limit)
	}
	if q.MaxPriority < 0 {
		report("max_priority", "max_priority %d must not be negative", q.MaxPriority)
	}
	below := c.quotaBelow(q.Name)
	switch {
	case q.Quota > 0 && toMilli(below) > toMilli(q.Quota):
		report("quota", "the quotas of its children add up to %g, above its own quota %g", below, q.Quota)
	case q.Limit != nil && *q.Limit >= 0 && toMilli(below) > toMilli(*q.Limit):
		report("limit", "the quotas of its children add up to %g, above its limit %g", below, *q.Limit)
	}
}

// quotaBelow is what the children of a queue are guaranteed. A child without a quota is
// guaranteed what its own children are.
func (c Config) quotaBelow(name string) float64 {
	below := map[string]float64{}
	for _, q := range slices.Backward(c.Queues) {
		below[q.Parent] += max(q.Quota, below[q.Name])
	}
	return below[name]
}

func (c Config) checkNamespaces(q Queue, defaults map[string]string, report reporter) {
	for _, pattern := range q.Namespaces {
		if _, err := path.Match(pattern, ""); err != nil {
			report("namespaces", "%q is neither a namespace nor a pattern such as \"team-*\"", pattern)
		}
	}
	for _, namespace := range q.DefaultFor {
		switch other, taken := defaults[namespace]; {
		case taken:
			report("default_for", "namespace %q already has the default queue %q", namespace, other)
		case !slices.Contains(c.LeafQueues(), q.Name):
			report("default_for", "it holds other queues, so it can't be the default of %q", namespace)
		case !c.mayUse(namespace, q.Name):
			report("default_for", "it is the default of namespace %q, which may not use it", namespace)
		}
		defaults[namespace] = q.Name
	}
}
