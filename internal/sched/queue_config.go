package sched

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"caravan/internal/suggest"
)

// DefaultQueue is the only queue where none is configured, and otherwise the last resort of a
// namespace that has no queue of its own.
const DefaultQueue = "default"

// Queue is a share of the cluster's GPUs. Only a queue without children takes gangs.
type Queue struct {
	// Name is unique among all queues. Parent is "" at the top.
	Name   string
	Parent string
	// Quota is the GPUs that the queue is guaranteed. What it doesn't use is lent.
	Quota float64
	// Limit is the most GPUs that the queue may hold, or nil.
	Limit *float64
	// Weight is the queue's share of GPU time, relative to its siblings. It is more than 0.
	Weight float64
	// MaxPriority is the highest priority of a gang in or below the queue, or 0 for any.
	MaxPriority int
	// Namespaces are patterns, as path.Match reads them, of the namespaces that may use the
	// queue or one below it. None means all.
	Namespaces []string
	// DefaultFor names the namespaces whose gangs go here unless they choose a queue.
	DefaultFor []string
	// Idle is for the gangs in or below the queue. Nil leaves it to the parent.
	Idle *IdlePolicy

	QueuePolicy
	// Movable says whether gangs in or below the queue may be moved, unless they say so themselves.
	// Nil leaves it to the parent.
	Movable *bool
	// RoundLength, unless it is 0, makes the queue's movable gangs take turns on the GPU models.
	RoundLength Seconds
}

// queues returns the configured queues, or the one that stands in for none.
func (c Config) queues() []Queue {
	if len(c.Queues) == 0 {
		return []Queue{{Name: DefaultQueue, Weight: 1}}
	}
	return c.Queues
}

// QueueFor returns the queue of a gang, or an error that says why it may not have it. If requested
// is "", that is the first of these that the namespace may use: the queue that is DefaultFor it, the
// queue of its name, a queue whose own Namespaces name it or else match it, DefaultQueue, and the
// only one open to it.
func (c Config) QueueFor(namespace, requested string, priority int) (string, error) {
	name := requested
	if name == "" {
		name = c.defaultQueue(namespace)
		if name == "" {
			return "", fmt.Errorf("namespace %q has no default queue: %s", namespace, c.queueAdvice(namespace))
		}
	}
	chain := c.withAncestors(name)
	switch {
	case len(chain) == 0:
		return "", fmt.Errorf("unknown queue %q (the nearest is %q): %s",
			name, suggest.Nearest(name, c.LeafQueues()), c.queueAdvice(namespace))
	case !slices.Contains(c.LeafQueues(), name):
		return "", fmt.Errorf("queue %q only holds other queues: %s", name, c.queueAdvice(namespace))
	case !c.mayUse(namespace, name):
		return "", fmt.Errorf("namespace %q may not use queue %q: %s", namespace, name, c.queueAdvice(namespace))
	}
	for _, q := range chain {
		if q.MaxPriority > 0 && priority > q.MaxPriority {
			return "", fmt.Errorf("priority %d is above %d, the highest of queue %q", priority, q.MaxPriority, q.Name)
		}
	}
	return name, nil
}

// QueueFinder is a QueueFor that remembers its answers, since each may compare every pair of queues.
// It is safe for concurrent use.
type QueueFinder func(namespace, requested string, priority int) (string, error)

// QueueFinder returns a QueueFinder for the config as it is now.
func (c Config) QueueFinder() QueueFinder {
	const mostAnswers = 1 << 14
	type question struct {
		namespace, requested string
		priority             int
	}
	type answer struct {
		name string
		err  error
	}
	var mu sync.Mutex
	answers := map[question]answer{}
	return func(namespace, requested string, priority int) (string, error) {
		mu.Lock()
		defer mu.Unlock()
		q := question{namespace, requested, priority}
		a, known := answers[q]
		if !known {
			if len(answers) >= mostAnswers {
				clear(answers)
			}
			a.name, a.err = c.QueueFor(namespace, requested, priority)
			answers[q] = a
		}
		return a.name, a.err
	}
}

func (c Config) defaultQueue(namespace string) string {
	open := c.queuesOpenTo(namespace)
	rules := []func(Queue) bool{
		func(q Queue) bool { return slices.Contains(q.DefaultFor, namespace) },
		func(q Queue) bool { return q.Name == namespace },
		func(q Queue) bool { return slices.Contains(q.Namespaces, namespace) },
		func(q Queue) bool { return len(q.Namespaces) > 0 && !slices.Contains(q.Namespaces, "*") },
		func(q Queue) bool { return q.Name == DefaultQueue },
		func(Queue) bool { return len(open) == 1 },
	}
	for _, applies := range rules {
		for _, q := range c.queues() {
			if applies(q) && slices.Contains(open, q.Name) {
				return q.Name
			}
		}
	}
	return ""
}

// queueAdvice ends an error by saying which queues a namespace may use.
func (c Config) queueAdvice(namespace string) string {
	open := c.queuesOpenTo(namespace)
	if len(open) == 0 {
		return "the controller's config opens no queue to this namespace"
	}
	return "set gang_queue to one of " + strings.Join(open, ", ")
}

func (c Config) queuesOpenTo(namespace string) []string {
	return slices.DeleteFunc(c.LeafQueues(), func(name string) bool { return !c.mayUse(namespace, name) })
}

func (c Config) mayUse(namespace, name string) bool {
	matches := func(pattern string) bool {
		ok, err := path.Match(pattern, namespace)
		return ok && err == nil
	}
	for _, q := range c.withAncestors(name) {
		if len(q.Namespaces) > 0 && !slices.ContainsFunc(q.Namespaces, matches) {
			return false
		}
	}
	return true
}

// withAncestors returns the named queue and then its ancestors.
func (c Config) withAncestors(name string) []Queue {
	var chain []Queue
	for _, q := range slices.Backward(c.queues()) {
		if q.Name == name {
			chain, name = append(chain, q), q.Parent
		}
	}
	return chain
}

// LeafQueues names the queues that take gangs.
func (c Config) LeafQueues() []string {
	parents := map[string]bool{}
	for _, q := range c.Queues {
		parents[q.Parent] = true
	}
	var leaves []string
	for _, q := range c.queues() {
		if !parents[q.Name] {
			leaves = append(leaves, q.Name)
		}
	}
	return leaves
}
