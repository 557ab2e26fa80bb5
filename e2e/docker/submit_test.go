//go:build docker

package docker_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/containers"
)

func testSubmit(t *testing.T, r containers.Rig) {
	script := r.WriteFile("show.sh", `echo "$1"; df -m /dev/shm | awk 'END { print "shm", $2 }'; ip address; report`)
	r.Gangctl("submit", "-wait", "-name", "line", "-n", "2", "-gang", "-gpus", "0.3", "-retries", "0", "-memory", "200M",
		"-image", containers.Image, "-script", script, "${x} é")
	for _, member := range r.Status("line").Members {
		checkMember(r, member, 300)
		output := r.Stdout(member.AllocID, "main")
		assert.Contains(t, output, "${x} é\nshm 200\n")
		assert.Contains(t, output, containers.NodeAddress+"/24", "a gang must be on the host's network")
		assert.Equal(t, output, r.Gangctl("logs", "-no-prefix", "-rank", strconv.Itoa(member.Rank), "line"))
	}
}

func testSubmitWithEntrypoint(t *testing.T, r containers.Rig) {
	for i, test := range []struct {
		image string
		args  []string
		want  string
	}{
		{wrapperImage, []string{"-workdir", "/tmp", "sh", "-c", "echo $PREPARED $PWD; report"}, "yes /tmp"},
		{programImage, []string{"--", "--model", "m"}, "the program got --model m"},
		{programImage, []string{"-no-entrypoint", "-workdir", "/tmp", "sh", "-c", "echo $PWD; report"}, "/tmp"},
	} {
		name := "entrypoint" + strconv.Itoa(i)
		result := r.TryGangctl(append([]string{"submit", "-wait", "-name", name, "-retries", "0", "-image", test.image}, test.args...)...)
		if assert.Zero(t, result.Code, "%q: %s%s", test.args, result.Stdout, result.Stderr) {
			firstLine, _, _ := strings.Cut(r.Gangctl("logs", "-no-prefix", name), "\n")
			assert.Equal(t, test.want, firstLine)
		}
	}
}
