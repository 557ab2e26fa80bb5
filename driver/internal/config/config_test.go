package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/plugin/schema"
	"caravan/plugin/schema/schematest"
)

func TestDefaultsAreSafe(t *testing.T) {
	p, err := Decode(nil)
	require.NoError(t, err)
	assert.True(t, p.Isolated())
	assert.False(t, p.AllowRoot || p.UnveilByTask)
	assert.Equal(t, GuardKill, p.MemoryGuard)
}

func TestEveryProblemIsReported(t *testing.T) {
	err := Plugin{
		Isolation: "off", MemoryGuard: "yes", HidePaths: []string{"etc"},
		UnveilPaths: []string{"/opt", "rz:/opt", "r:opt", "r:/dev/", "r:/opt/..", "r:/proc/1"},
	}.validate()
	for _, want := range []string{
		`isolation is "off"`, `memory_guard is "yes"`, `hide_paths: "etc"`, "mps.dir", "mps.control", "default_user", "memory_guard_interval",
		`"/opt" must be MODE:PATH`, `"rz:/opt" must be`, `"r:opt" must name an absolute`,
		`"r:/dev/" would undo`, `"r:/opt/.." would undo`, `"r:/proc/1" would undo`,
	} {
		assert.ErrorContains(t, err, want)
	}
}

func TestABadDurationHidesNoOtherProblem(t *testing.T) {
	block, err := schematest.Encode(schema.Of[Plugin](), "memory_guard_interval = \"soon\"\nisolation = \"off\"")
	require.NoError(t, err)
	_, err = Decode(block)
	assert.ErrorContains(t, err, `"soon" is not a duration`)
	assert.ErrorContains(t, err, `isolation is "off"`)
}

func TestBadTasks(t *testing.T) {
	assert.ErrorContains(t, Task{Gate: true, Command: "sh"}.validate(), "a gate runs no command")
	assert.ErrorContains(t, Task{Command: "sh", Args: []string{"a\x00"}}.validate(), "NUL")
	assert.ErrorContains(t, Task{Command: "sh", Unveil: []string{"x"}}.validate(), `unveil: "x"`)
}

func TestBadProofSettings(t *testing.T) {
	block, err := schematest.Encode(schema.Of[Plugin](), "user_proof_keys = [\"key\"]\nuser_proof_timeout = \"0s\"\ndefault_user = \"root\"")
	require.NoError(t, err)
	_, err = Decode(block)
	for _, want := range []string{"entry 1 of user_proof_keys: it is not an Ed25519 public key", "user_proof_timeout is 0s", "default_user is root"} {
		assert.ErrorContains(t, err, want)
	}
}
