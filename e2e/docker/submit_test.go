//go:build docker

package docker_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/containers"
)

func testSubmit(t *testing.T, r containers.Rig) {
	script := r.WriteFile("show.sh", `report; echo "$1"; df -m /dev/shm | awk 'END { print "shm", $2 }'; ip address`)
	r.Gangctl("submit", "-wait", "-name", "line", "-n", "2", "-gang", "-gpus", "0.3", "-retries", "0", "-memory", "200M",
		"-image", containers.Image, "-script", script, "${x} é")
	for _, member := range r.Status("line").Members {
		checkMember(r, member, 300)
		output := r.WaitStdout(member.AllocID, "main", containers.NodeAddress+"/24")
		assert.Contains(t, output, "\n${x} é\nshm 200\n")
		assert.Equal(t, output, r.Gangctl("logs", "-no-prefix", "-rank", strconv.Itoa(member.Rank), "line"))
	}
}

func testSubmitWithEntrypoint(t *testing.T, r containers.Rig) {
	for i, test := range []struct {
		image string
		args  []string
		want  string
	}{
		{wrapperImage, []string{"-workdir", "/tmp", "sh", "-c", "echo $PREPARED $PWD"}, "yes /tmp\n"},
		{programImage, []string{"--", "--model", "m"}, "the program got --model m\n"},
		{programImage, []string{"two words", "more"}, "the program got two words more\n"},
	} {
		name := "entrypoint" + strconv.Itoa(i)
		result := r.TryGangctl(append([]string{"submit", "-wait", "-name", name, "-retries", "0", "-image", test.image}, test.args...)...)
		if assert.Zero(t, result.Code, "%q: %s%s", test.args, result.Stdout, result.Stderr) {
			assert.Equal(t, test.want, r.Output(r.Status(name).Members[0].AllocID, "main"))
		}
	}
}
