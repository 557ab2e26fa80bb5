//go:build frameworks

package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/harness"
	"caravan/internal/gpu/gputest"
)

// TestTorchOnCPU is `make test-gpu-torch`. The kit must find the Python on its PATH.
func TestTorchOnCPU(t *testing.T) {
	harness.TakeSlot(t)
	r := newRig(t, gputest.GPUs(t.Name(), 2))
	r.env = []string{"PATH=/usr/bin:/bin:" + filepath.Join(harness.Path(".tools", "frameworks", "pytorch"), "bin")}

	unasked := r.run(direct, "-only", "torch")
	assert.Empty(t, unasked.with("PASS"), "the CPU is never a fallback")
	assert.NotZero(t, unasked.status)
	assert.Contains(t, unasked.text, "it was built without CUDA")

	got := r.run(direct, "-only", "torch", "-torch-on-cpu")
	want := []string{"torch-fraction", "torch-ordinals", "torch-gloo"}
	if os.Geteuid() == 0 {
		want = append(want, "torch-neighbour")
		assert.Contains(t, got.text, "with shared IPC, isolated, on the CPU")
	}
	assert.ElementsMatch(t, want, got.with("PASS"))
	assert.Zero(t, got.status)
	assert.Contains(t, got.text, "PYTORCH RUNS ON THE CPU")
}
