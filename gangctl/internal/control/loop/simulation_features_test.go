package loop_test

import (
	"maps"
	"slices"
	"strings"
)

// feature is something that a simulation may use. Whatever changes a job's life should be one.
type feature string

// What jobs ask for.
const (
	largeGangs    feature = "large"
	elasticGroups feature = "elastic"
	growth        feature = "growth"
	successGroups feature = "gang_success"
	startInOrder  feature = "in_order"
	arrays        feature = "arrays"
	services      feature = "services"
	replicas      feature = "replicas"
	plainJobs     feature = "unheld"
	dependencies  feature = "dependencies"
	priorities    feature = "priorities"
	checkpoints   feature = "checkpoints"
	walltimes     feature = "walltimes"
	failingJobs   feature = "failing"
	templates     feature = "templates"
	downloads     feature = "downloads"
	refusedJobs   feature = "refused"
	oddIDs        feature = "odd-ids"
	stickyDisks   feature = "sticky"
	noReplacement feature = "no-replacement"
	topologyRanks feature = "rank-order"
	distinctGPUs  feature = "distinct-gpus"
	frameworks    feature = "frameworks"
	sharedIPC     feature = "shared-ipc"
)

// What users, operators and the cluster do.
const (
	resubmissions     feature = "resubmissions"
	updates           feature = "updates"
	updatesInPlace    feature = "in-place"
	gangctlUpdates    feature = "gangctl-update"
	scaling           feature = "scaling"
	stops             feature = "stops"
	purges            feature = "purges"
	requestedRestarts feature = "restarts"
	collection        feature = "collection"
	drains            feature = "drains"
	crashedNodes      feature = "crashes"
	disconnections    feature = "disconnections"
	queues            feature = "queues"
	preemptionSignal  feature = "preemption-signal"
	failovers         feature = "failovers"
	exclusiveMode     feature = "exclusive-mode"
	slowCalls         feature = "slow-calls"
)

// What users do through the proxy.
const (
	unchangedJobspecs feature = "unchanged"
	checkedWrites     feature = "checked-writes"
	promptReruns      feature = "prompt-reruns"
	retractions       feature = "retractions"
)

// features has those that are in use.
type features map[feature]bool

// hardCombinations are sets of features that are known to be hard together.
var hardCombinations = [][]feature{
	{elasticGroups, priorities, largeGangs},
	{elasticGroups, priorities, largeGangs, growth, checkpoints},
	{arrays, collection, dependencies, failingJobs, plainJobs},
	{services, largeGangs, purges, updates, updatesInPlace},
	{services, priorities, refusedJobs, templates},
	{replicas, drains, stickyDisks, requestedRestarts},
}

// pickFeatures takes about half of all, or for every other seed a hard combination and a quarter of the rest.
// With all at once, each would be too rare, and some would hide others: jobs that are always being
// stopped never get to finish.
func pickFeatures(seed uint64, d *dice, without []string) features {
	picked, odds, combination := features{}, 2, []feature{oneOf(d, priorities, failovers)}
	if seed%2 == 0 {
		odds, combination = 4, hardCombinations[int(seed/2)%len(hardCombinations)]
	}
	for _, f := range []feature{
		elasticGroups, growth, successGroups, startInOrder, arrays, services, replicas, plainJobs, dependencies, priorities,
		checkpoints, walltimes, failingJobs, templates, downloads, refusedJobs, oddIDs, stickyDisks, noReplacement,
		resubmissions, updates, updatesInPlace, gangctlUpdates, scaling, stops, purges, requestedRestarts, collection, drains,
		crashedNodes, disconnections, queues, preemptionSignal, failovers, largeGangs,
	} {
		if (d.oneIn(odds) || slices.Contains(combination, f)) && !slices.Contains(without, string(f)) {
			picked[f] = true
		}
	}
	// These take no roll of the dice, so that a seed has the same jobs and events with them and without.
	if seed%3 != 1 && !slices.Contains(without, string(topologyRanks)) {
		picked[topologyRanks] = true
	}
	if seed%4 >= 2 && !slices.Contains(without, string(slowCalls)) {
		picked[slowCalls] = true
	}
	return picked
}

// pickHalfOf adds about half of some more features.
func (f features) pickHalfOf(d *dice, without []string, more ...feature) {
	for _, name := range more {
		if d.oneIn(2) && !slices.Contains(without, string(name)) {
			f[name] = true
		}
	}
}

func (f features) String() string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(f)) {
		names = append(names, string(name))
	}
	return strings.Join(names, ",")
}

// sometimes is true one time in n, if a feature is in use.
func (sim *simulation) sometimes(f feature, n int) bool {
	return sim.userDice.oneIn(n) && sim.features[f]
}
