package slurm_test

import (
	"flag"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"caravan/e2e/harness"
	"caravan/e2e/slurm"
)

var allCases = flag.Bool("all", false, "run every case against its recorded results, apart from those of clients")

// TestRecorded needs no Slurm. It compares Caravan with the results in the cases' files, which TestBesideSlurm keeps true.
func TestRecorded(t *testing.T) {
	lab, operator := slurm.StartLab(t)
	cases := readCases(t)
	if *allCases {
		addNamespaceForChains(operator)
	}
	cases = slices.DeleteFunc(cases, func(c testCase) bool { return c.has(tagClient) || !*allCases && !c.has(tagQuick) })
	runAll(t, cases, func(t *testing.T, c testCase) { checkOurs(t, lab, c) })
}

// addNamespaceForChains adds the namespace "chains", whose jobs may submit others. No other workload has a policy.
func addNamespaceForChains(operator *harness.Cluster) {
	operator.Nomad("namespace", "apply", "chains")
	operator.Nomad("acl", "policy", "apply", "-namespace", "chains", "workloads",
		operator.WriteFile("workloads.hcl", `namespace "chains" { capabilities = ["read-job", "submit-job"] }`))
}

// runAll runs a subtest for each case, as many at once as their tags allow.
func runAll(t *testing.T, cases []testCase, test func(*testing.T, testCase)) {
	const atOnce = 6
	var slow, usual errgroup.Group
	var last []testCase
	usual.SetLimit(atOnce)
	subtest := func(c testCase) { t.Run(c.name, func(t *testing.T) { test(t, c) }) }
	start := func(group *errgroup.Group, c testCase) { group.Go(func() error { subtest(c); return nil }) }
	for _, c := range cases {
		if c.has(tagSlow) {
			start(&slow, c)
		}
	}
	for _, c := range cases {
		switch {
		case c.has(tagSlow):
		case c.has(tagAlone) || c.has(tagClient):
			last = append(last, c)
		default:
			start(&usual, c)
		}
	}
	_, _ = usual.Wait(), slow.Wait() // The subtests report their own failures.
	for _, c := range last {
		subtest(c)
	}
}
