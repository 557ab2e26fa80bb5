package slurm_test

import (
	"flag"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/slurm"
)

var patience = flag.Duration("patience", harness.Patience, "how long a case waits for a job")

// run runs a case's commands in one shell, from a new folder, and returns the result of each.
// The error is that of a session that has broken off.
func run(t *testing.T, cluster *slurm.Cluster, c testCase) (results [][]string, err error) {
	home := harness.TempDir(t)
	work, out, testdata := filepath.Join(home, "work"), filepath.Join(home, "out"), harness.Path("e2e", "slurm", "testdata")
	require.NoError(t, os.Mkdir(work, 0o755))
	require.NoError(t, os.Mkdir(out, 0o755))
	for name, content := range c.files() {
		require.NoError(t, os.WriteFile(filepath.Join(work, name), []byte(content), 0o755))
	}
	script := ". \"$TESTDATA/helpers.sh\"\n"
	for i, command := range c.commands {
		script += fmt.Sprintf("{\n%s\n} >~/out/%[2]d.stdout 2>~/out/%[2]d.stderr\necho $? >~/out/%[2]d.status\n", command.text, i)
	}
	require.NoError(t, os.WriteFile(filepath.Join(home, "session.sh"), []byte(script), 0o644))

	me, err := user.Current()
	require.NoError(t, err)
	shell := cluster.Command("/bin/bash", filepath.Join(home, "session.sh"))
	shell.Dir, shell.WaitDelay = work, time.Second
	shell.Env = append(shell.Env, "HOME="+home, "USER="+me.Username, "SHELL=/bin/bash", "LC_ALL=C",
		"TESTDATA="+testdata, "TOOLS="+harness.Path(".tools"), fmt.Sprint("PATIENCE=", int(patience.Seconds())))
	if output, err := shell.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("the session in %s broke off: %w: %s", home, err, output)
	}

	names := normaliser{work: work, ids: map[string]string{}}
	for i := range c.commands {
		read := func(kind string) string {
			text, err := os.ReadFile(filepath.Join(out, fmt.Sprint(i, ".", kind)))
			require.NoError(t, err)
			return string(text)
		}
		lines := append(marked("|", names.apply(read("stdout"))), marked("!", names.apply(read("stderr")))...)
		if status := read("status"); status != "0\n" {
			lines = append(lines, marked("?", status)...)
		}
		results = append(results, lines)
	}
	return results, nil
}

// marked puts a mark before each line. It makes spaces at the end visible, and so it does a missing line feed.
func marked(mark, text string) (lines []string) {
	for line := range strings.Lines(text) {
		line, complete := strings.CutSuffix(line, "\n")
		if !complete {
			line += "(no line feed)"
		} else if strings.HasSuffix(line, " ") {
			line += "¶"
		}
		lines = append(lines, strings.TrimSpace(mark+" "+strings.ReplaceAll(line, "\r", `\r`)))
	}
	return lines
}

// normaliser replaces what differs between two runs on the same kind of cluster: job IDs, nodes, the folder and the time.
type normaliser struct {
	work string
	ids  map[string]string
}

var (
	number = regexp.MustCompile(`[1-9]\d*`)
	// A job on a local cluster of Caravan knows its nodes by their loopback addresses, from 127.0.0.2.
	nodeList = regexp.MustCompile(`(?:node-|127\.0\.0\.)(?:[1-5]\b|\[[1-5,-]+\])(?:,(?:node-|127\.0\.0\.)[1-5]\b)*`)
	nodeSpan = regexp.MustCompile(`(?:node-|127\.0\.0\.)?\[?(\d)(?:-(\d))?`)
	moment   = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d`)
)

// apply keeps the width of IDs and times, so that columns can be compared. Job IDs are numbered as they appear.
func (n normaliser) apply(text string) string {
	text = strings.ReplaceAll(text, n.work, "WORK")
	text = moment.ReplaceAllString(text, "YYYY-MM-DDThh:mm:ss")
	text = nodeList.ReplaceAllStringFunc(text, func(list string) string {
		count := 0
		for _, span := range nodeSpan.FindAllStringSubmatch(list, -1) {
			if count++; span[2] != "" {
				count += int(span[2][0] - span[1][0])
			}
		}
		return fmt.Sprintf("%dNODES", count)
	})
	return number.ReplaceAllStringFunc(text, func(digits string) string {
		if id, _ := strconv.Atoi(digits); id < slurm.FirstJobID || id >= slurm.FirstJobID+9000 {
			return digits
		}
		if n.ids[digits] == "" {
			n.ids[digits] = fmt.Sprintf("JOB%02d", len(n.ids)+1)
		}
		return n.ids[digits]
	})
}
