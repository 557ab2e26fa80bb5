package main

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/cmd/cli"
)

// leaves returns the commands that do something, by their full names.
func leaves(path string, c cli.Command) map[string]cli.Command {
	if c.Setup != nil {
		return map[string]cli.Command{path: c}
	}
	all := map[string]cli.Command{}
	for _, sub := range c.Sub {
		for name, leaf := range leaves(path+" "+sub.Name, sub) {
			all[name] = leaf
		}
	}
	return all
}

func TestReferenceHasEveryCommandAndFlag(t *testing.T) {
	reference, err := os.ReadFile("../docs/commands.md")
	require.NoError(t, err)
	heading, flag := regexp.MustCompile("^`(gangctl(?: [a-z]+)+)"), regexp.MustCompile("`(--?[\\w-]+)[`=]")
	parts := strings.Split(string(reference), "\n### ")
	common, commands := parts[0], leaves("gangctl", root())
	for _, section := range parts[1:] {
		name := heading.FindStringSubmatch(section)[1]
		require.Contains(t, commands, name, "the reference has a command that gangctl lacks")
		flags := commands[name].Flags()
		if strings.HasPrefix(name, "gangctl slurm s") {
			// These have pages of their own, and Slurm's short flags too.
			section, flags = "", maps.Clone(flags)
			maps.DeleteFunc(flags, func(f, _ string) bool { return regexp.MustCompile("`" + f + "[`=[]").MatchString(slurmPages(t)) })
		}
		for _, mention := range flag.FindAllStringSubmatch(section, -1) {
			assert.Contains(t, flags, mention[1], "the reference gives %s a flag that it lacks", name)
		}
		for f := range flags {
			assert.True(t, regexp.MustCompile("`"+f+"[`=]").MatchString(common+section), "the manual lacks %s of %s", f, name)
		}
		delete(commands, name)
	}
	for name := range commands {
		t.Errorf("docs/commands.md lacks %s", name)
	}
}

func slurmPages(t *testing.T) string {
	paths, err := filepath.Glob("../docs/slurm*.md")
	require.NoError(t, err)
	var all strings.Builder
	for _, path := range paths {
		page, err := os.ReadFile(path)
		require.NoError(t, err)
		all.Write(page)
	}
	return all.String()
}

func completions(t *testing.T, line string) []string {
	t.Setenv("COMP_LINE", line)
	var out strings.Builder
	root().Complete(&out, func() []string { return []string{"train", "train-1", "train", "other"} })
	return strings.Fields(out.String())
}

func TestCompletion(t *testing.T) {
	for line, want := range map[string][]string{
		"gangctl su":                   {"submit"},
		"gangctl submit -after-":       {"-after-success", "-after-failure", "-after-any", "-after-member", "-after-unsuccessful", "-after-start", "-after-mode"},
		"gangctl submit -after-any tr": {"train", "train-1"},
		"gangctl submit -script main":  {"main.go"},
		"gangctl submit -gpus ":        {},
		"gangctl logs -f o":            {"other"},
		"gangctl sim -lose":            {"-lose-work"},
		"gangctl parallel --resume-":   {"--resume-failed"},
		"gangctl completion ":          {"bash", "zsh", "fish"},
	} {
		assert.ElementsMatch(t, want, completions(t, line), line)
	}
	for name := range leaves("gangctl", root()) {
		assert.Contains(t, completions(t, name), name[strings.LastIndex(name, " ")+1:])
	}
}

func TestBashTakesTheCompletionScript(t *testing.T) {
	var script strings.Builder
	require.Zero(t, root().Run(t.Context(), cli.Streams{Out: &script, Err: t.Output()}, []string{"completion", "bash"}))
	out, err := exec.Command("bash", "-c", script.String()+"complete -p gangctl").CombinedOutput()
	require.NoError(t, err)
	assert.Equal(t, "complete -C 'gangctl' gangctl\n", string(out))
}
