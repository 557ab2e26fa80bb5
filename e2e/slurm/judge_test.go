package slurm_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/slurm"
)

// judge returns how our result of a command departs from Slurm's in ways that aren't declared, or "".
func judge(c command, slurms, ours []string) string {
	slurms, slurmLacks := without(slurms, c.onlySlurm)
	ours, oursLack := without(ours, c.onlyOurs)
	_, oursAlone := without(slurms, ours)
	_, slurmAlone := without(ours, slurms)
	var findings strings.Builder
	report := func(heading, mark string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(&findings, "%s:\n%s %s\n", heading, mark, strings.Join(lines, "\n"+mark+" "))
		}
	}
	report("declared, but Slurm doesn't give it", "-", slurmLacks)
	report("declared, but Caravan doesn't give it", "+", oursLack)
	report("only Slurm gives", "-", slurmAlone)
	report("only Caravan gives", "+", oursAlone)
	if findings.Len() == 0 && !slices.Equal(slurms, ours) {
		report("Slurm's order", "-", slurms)
		report("Caravan's order", "+", ours)
	}
	return findings.String()
}

// without takes each of some lines out once, and also returns those that weren't there.
func without(all, some []string) (rest, absent []string) {
	rest = slices.Clone(all)
	for _, line := range some {
		if i := slices.Index(rest, line); i >= 0 {
			rest = slices.Delete(rest, i, i+1)
		} else {
			absent = append(absent, line)
		}
	}
	return rest, absent
}

// checkOurs runs a case under Caravan, and compares its results with those recorded from Slurm.
func checkOurs(t *testing.T, lab *slurm.Cluster, c testCase) {
	results, err := run(t, lab, c)
	require.NoError(t, err)
	for i, command := range c.commands {
		if findings := judge(command, command.recorded, results[i]); findings != "" {
			t.Errorf("$ %s\n%s", command.text, findings)
		}
	}
}

func TestJudge(t *testing.T) {
	slurms, plain := []string{"| a", "| b"}, command{}
	declared := command{onlySlurm: []string{"| b"}, onlyOurs: []string{"| c"}}
	assert.Empty(t, judge(plain, slurms, slurms))
	assert.Empty(t, judge(declared, slurms, []string{"| a", "| c"}))
	assert.Contains(t, judge(plain, slurms, []string{"| a", "| c"}), "only Caravan gives:\n+ | c")
	assert.Contains(t, judge(plain, slurms, []string{"| a", "! b"}), "only Slurm gives:\n- | b")
	assert.Contains(t, judge(plain, slurms, []string{"| a", "| b", "| b"}), "only Caravan gives:\n+ | b")
	assert.Contains(t, judge(plain, slurms, []string{"| b", "| a"}), "order")
	assert.Contains(t, judge(declared, slurms, slurms), "declared, but Caravan doesn't give it")
	assert.Contains(t, judge(command{onlySlurm: []string{"| b"}}, slurms, slurms), "only Caravan gives")
	assert.Contains(t, judge(declared, []string{"| a"}, []string{"| a", "| c"}), "declared, but Slurm doesn't give it")
}

func TestNormaliser(t *testing.T) {
	n := normaliser{work: "/tmp/x/work", ids: map[string]string{}}
	assert.Equal(t, "WORK/slurm-JOB01_3.out 00JOB02 JOB01 64000 170001", n.apply("/tmp/x/work/slurm-70009_3.out 0070002 70009 64000 170001"))
	assert.Equal(t, "1NODES 3NODES 2NODES 2NODES 3NODES 1NODES", n.apply("node-2 node-[1-3] node-[1,3] node-1,node-4 127.0.0.[2-3,5] 127.0.0.4"))
}

func TestTheManualListsEveryDifference(t *testing.T) {
	manual, err := os.ReadFile(harness.Path("docs", "slurm-differences.md"))
	require.NoError(t, err)
	rows := map[string]bool{}
	for _, row := range regexp.MustCompile(`(?m)^\| (.+?) \|`).FindAllStringSubmatch(string(manual), -1) {
		rows[row[1]] = true
	}
	for _, c := range readCases(t) {
		for _, command := range c.commands {
			for _, name := range command.differences {
				assert.True(t, rows[name], "%s: docs/slurm-differences.md has no row %q", c.name, name)
			}
			declared := len(command.onlySlurm) + len(command.onlyOurs)
			assert.Equal(t, len(command.differences) > 0, declared > 0, "%s: a difference has no lines: %s", c.name, command.text)
			for _, line := range command.onlySlurm {
				assert.NotContains(t, command.onlyOurs, line, "%s: both sides have the line, so it is no difference", c.name)
			}
		}
	}
}
