//go:build docker

package docker_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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

func testSteps(t *testing.T, r containers.Rig) {
	const image = "localhost/caravan-gangctl:1"
	archive, gangctl := filepath.Join(t.TempDir(), "image.tar"), r.Programs().Gangctl
	containers.Run(t, "cp", containers.RootFS, archive)
	containers.Run(t, "tar", "--append", "--file", archive, "--transform", "s,.*,bin/gangctl,", "-C", filepath.Dir(gangctl), filepath.Base(gangctl))
	docker(t, "import", "--change", containers.ImageEnv, archive, image)

	// No step ends until the test says so, so the four must spread over all GPUs.
	const step = `: {}; touch /alloc/on-$CUDA_VISIBLE_DEVICES` + exitOnRequest
	r.Gangctl("submit", "-name", "steps", "-n", "2", "-gang", "-gpus", "2", "-gpu-ids", "ordinals", "-memory", "300M", "-retries", "0",
		"-image", image, "gangctl", "parallel", "-gpus", "1", step, ":::", "1", "2", "3", "4")
	members := r.WaitState("steps", "running").Members
	require.Len(t, members, 2)
	for _, member := range members {
		for _, file := range []string{"on-0", "on-1"} {
			r.Poll("a step on each GPU", func() error {
				_, err := os.Stat(filepath.Join(r.AllocDir(member.AllocID), "alloc", file))
				return err
			})
		}
	}
	for _, member := range members {
		requestExit(r, member, 0)
	}
	r.WaitState("steps", "succeeded")
}
