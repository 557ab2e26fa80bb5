package command

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/device/internal/host"
	"caravan/device/internal/store"
	"caravan/internal/gpu"
)

func execute(args ...string) (string, int) {
	var out bytes.Buffer
	code := Run(args, &out, &out)
	return out.String(), code
}

func dataDir(t *testing.T) string {
	data := t.TempDir()
	dir := store.Default(filepath.Join(data, "client"))
	require.NoError(t, dir.SetRecord(store.Record{GPU: gpu.Info{UUID: "GPU-a", Index: 1}, BootID: host.Live.BootID()}))
	require.NoError(t, dir.SetRecord(store.Record{GPU: gpu.Info{UUID: "GPU-removed", Index: 1}, BootID: "earlier"}))
	return data
}

func TestFailListAndClear(t *testing.T) {
	data := dataDir(t)
	for _, step := range []struct{ line, want string }{
		{"fail -dir DIR -cause fan 1", "GPU-a is unhealthy"},
		{"list --dir DIR/client/caravan-device", "fan, at 20"},
		{"clear -dir DIR/client gpu-a", "Cleared the fault of GPU-a"},
		{"clear -dir DIR 1", "no recorded fault"},
		{"list -dir DIR", "none"},
	} {
		out, code := execute(strings.Fields(strings.ReplaceAll(step.line, "DIR", data))...)
		require.Contains(t, out, step.want)
		require.Zero(t, code)
	}
}

func TestOperatorsFaultNeitherHidesNorEndsTheGPUsOwn(t *testing.T) {
	data := dataDir(t)
	dir, boot := store.Default(filepath.Join(data, "client")), host.Live.BootID()
	xids := []store.XID{{Code: 31, Count: 4}, {Code: 119, Count: 1}}
	require.NoError(t, dir.SetRecord(store.Record{GPU: gpu.Info{UUID: "GPU-a", Index: 1}, BootID: boot, XIDs: xids}))
	require.NoError(t, dir.SetFaults("GPU-a", store.Fault{Cause: "XID 79", BootID: "earlier"}, store.Fault{Cause: "XID 119", BootID: boot}))
	for _, step := range []struct{ line, want string }{
		{"fail -dir DIR -cause fan 1", "is unhealthy"},
		{"fail -dir DIR -cause cable 1", "is unhealthy"},
		{"list -dir DIR", `milli +cable, at \S+; XID 119, at \S+ +31 \(4 times\), 119\n`},
		{"clear -dir DIR 1", "It stays unhealthy until it is cleared again: XID 119"},
		{"list -dir DIR", "milli +XID 119"},
		{"clear -dir DIR 1", "Cleared the fault of GPU-a"},
		{"list -dir DIR", "none +31"},
	} {
		out, code := execute(strings.Fields(strings.ReplaceAll(step.line, "DIR", data))...)
		require.Regexp(t, step.want, out)
		require.Zero(t, code)
	}
}

func TestBadCommandLines(t *testing.T) {
	data := dataDir(t)
	for want, args := range map[string][]string{
		"Usage:":                       nil,
		`did you mean "clear"`:         {"cler"},
		"give -dir":                    {"list"},
		"takes one GPU":                {"clear", "1", "-dir", data},
		`the UUID or index "../GPU-a"`: {"fail", "-dir", data, "../GPU-a"},
		"one line":                     {"fail", "-dir", data, "-cause", "a\nb", "1"},
		"has recorded no GPU":          {"list", "-dir", t.TempDir()},
		"no such file":                 {"list", "-dir", filepath.Join(data, "missing")},
	} {
		out, code := execute(args...)
		require.Contains(t, out, want)
		require.Equal(t, 1, code)
	}
}
