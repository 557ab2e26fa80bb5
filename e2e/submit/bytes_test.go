package submit_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/harness"
)

func awkward() []string {
	texts := []string{
		"", " ", "a b", "${x}", "${NOMAD_ALLOC_ID}", "${node.unique.id}", "$${x}", "$$${x}", "${", "$", "$$", "%{if}", "%%{", "%",
		"{{ env \"HOME\" }}", "{{", "<no value>", `"`, "'", `\`, `\n`, `$"`, `$\`, "$\n", "line\nbreak\n\n", "\r", "a\r\nb", "$(id)", "`id`", "*", "~", "#", ";",
		"-n", "--", "A=b", "\u00e9", "e\u0301", "\u212b", "\n\u0303", "\ufeffmark", "\u2028", "\U0001F680", "\ufffd", "\xff\xfe", "caf\xe9\n", "\x1b[31m",
	}
	var ascii, all []byte
	for c := 1; c < 256; c++ {
		if all = append(all, byte(c)); c < 128 {
			ascii = all
		}
	}
	return append(texts, string(ascii), string(all))
}

// echoing returns the arguments of a job that writes the awkward texts to two files, once from
// its arguments and once from its environment.
func echoing(dir string) []string {
	var flags, variables []string
	for i, text := range awkward() {
		flags = append(flags, "-env", fmt.Sprintf("V%d=%s", i, text))
		variables = append(variables, fmt.Sprintf(`"${V%d?}"`, i))
	}
	script := `printf '%s\0' "$@" >"$0/args"; printf '%s\0' ` + strings.Join(variables, " ") + ` >"$0/env"`
	return slices.Concat(flags, []string{"-retries", "0", "--", "sh", "-c", script, dir}, awkward())
}

func checkEchoed(t *testing.T, dir string) {
	t.Helper()
	for _, name := range []string{"args", "env"} {
		assert.Equal(t, append(awkward(), ""), strings.Split(readFile(t, dir, name), "\x00"), name)
	}
}

func testArguments(t *testing.T, c *harness.Cluster) {
	dir := t.TempDir()
	submit(t, c, append([]string{"-wait", "-n", "1", "-steps", "-output", dir + "/log"}, echoing(dir)...)...)
	checkEchoed(t, dir)
}

func testPrint(t *testing.T, c *harness.Cluster) {
	dir := t.TempDir()
	jobspec := c.Gangctl(append([]string{"submit", "-print", "-name", "printed"}, echoing(dir)...)...)
	assert.Contains(t, c.TryGangctl("status", "printed").Stderr, "no Caravan job")
	c.Submit(jobspec)
	c.Gangctl("wait", "printed")
	checkEchoed(t, dir)
}

func testFiles(t *testing.T, c *harness.Cluster) {
	dir := t.TempDir()
	contents := map[string]string{"empty": "", "binary": "\x00" + strings.Join(awkward(), ""), "text": "<no value> $$ \"\\n\"\r\n\tend"}
	args := []string{"-wait", "-retries", "0", "-script", c.WriteFile("copy.sh", "#!/bin/sh\n# {{ no template }}\ncp empty binary text \"${1}\"\n")}
	for name, content := range contents {
		args = append(args, "-file", c.WriteFile(name, content))
	}
	assert.Regexp(t, "^copy-sh-", submit(t, c, append(args, dir)...))
	for name, content := range contents {
		assert.Equal(t, content, readFile(t, filepath.Join(dir, name)), name)
	}
}
