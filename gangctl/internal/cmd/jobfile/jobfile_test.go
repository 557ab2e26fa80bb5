package jobfile

import (
	"errors"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const declared = `
variable "count" { default = 1 }
variable "name" { type = string }
variable "args" { type = list(string) }
variables { labels = {} }
job "train" {}`

func merged(t *testing.T, jobspec, line string) (string, error) {
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{"two.hcl": "count = 2\nunused = 0", "three.json": `{"count": 3}`, "bad.hcl": "\ncount = two"} {
		require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	}
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	file := Flags(flags)
	require.NoError(t, flags.Parse(strings.Fields(line)))
	text, err := file.variables.merge(t.Context(), "job.hcl", jobspec)
	return strings.Join(strings.Fields(text), " "), err
}

func TestVariablesOverrideEachOtherAsInNomad(t *testing.T) {
	t.Setenv("NOMAD_VAR_count", "9")
	for line, want := range map[string]string{
		``:                                       `count = "9"`,
		`-var-file two.hcl`:                      `count = 2`,
		`-var-file two.hcl -var-file three.json`: `count = 3`,
		`-var count=4 -var-file two.hcl`:         `count = "4"`,
		`-var count=4 -var count=5`:              `count = "5"`,
		`-var args=["a"] -var labels={a=1}`:      `args = ["a"] count = "9" labels = { a = 1 }`,
		`-var name=["${a}"]`:                     `count = "9" name = "[\"$${a}\"]"`,
	} {
		got, err := merged(t, declared, line)
		require.NoError(t, err, line)
		assert.Equal(t, want, got, line)
	}
}

func TestABadVariableIsNamed(t *testing.T) {
	for line, want := range map[string]string{
		"-var cuont=2":       `-var cuont: the jobspec has no such variable; the nearest is "count"`,
		"-var args=a":        `-var args: "a" is not a list or a map`,
		"-var-file bad.hcl":  "bad.hcl:2,",
		"-var-file none.hcl": "none.hcl: no such file",
	} {
		_, err := merged(t, declared, line)
		assert.ErrorContains(t, err, want)
	}
	_, err := merged(t, `{"ID": "train"}`, "-var count=2")
	assert.ErrorContains(t, err, "the jobspec has no variables")
	_, err = merged(t, "\njob {", "-var count=2")
	assert.ErrorContains(t, err, "job.hcl:2,")
}

func TestAJobspecThatReadsFilesGetsTheWayRound(t *testing.T) {
	err := parseError("ddp.hcl", errors.New(`input.hcl:4,2-7: Call to function "file" failed: filesystem function disabled.`))
	assert.ErrorContains(t, err, "ddp.hcl:4,2-7")
	assert.ErrorContains(t, err, "nomad job run -output")
}
