package submit

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/zclconf/go-cty/cty"
	"pgregory.net/rapid"

	"caravan/internal/seededtest"
)

func TestMain(m *testing.M) { seededtest.Main(m, 100) }

// throughNomad reads a word as a jobspec's string, and then as the client does, as a template.
func throughNomad(t *rapid.T, word string) string {
	quoted, diagnostics := hclsyntax.ParseExpression(hclwrite.TokensForValue(cty.StringVal(word)).Bytes(), "", hcl.InitialPos)
	require.Empty(t, diagnostics)
	value, diagnostics := quoted.Value(nil)
	require.Empty(t, diagnostics)
	template, diagnostics := hclsyntax.ParseTemplate([]byte(value.AsString()), "", hcl.InitialPos)
	require.Empty(t, diagnostics)
	value, diagnostics = template.Value(nil)
	require.Empty(t, diagnostics)
	return value.AsString()
}

func TestArgumentsSurviveHCLAndTheShell(t *testing.T) {
	piece := rapid.SampledFrom([]string{
		"$", "%", "{", "}", "~", "'", `"`, `\`, "\n", "\r", " ", "`", "*", "=", "n", "e", "\u0301", "\u0338", "\u00e9", "\ufeff", "\x81", "\xff", "\x01",
	})
	text := rapid.Map(rapid.SliceOfN(piece, 0, 6), func(pieces []string) string { return strings.Join(pieces, "") })
	rapid.Check(t, func(t *rapid.T) {
		args := rapid.SliceOfN(text, 30, 30).Draw(t, "args")
		r := request{submitDir: "/", command: append([]string{"printf", `%s\0`}, args...)}
		words := r.commandLine()
		for i, word := range words {
			words[i] = throughNomad(t, word)
		}
		out, err := exec.Command(words[0], words[1:]...).Output()
		require.NoError(t, err)
		require.Equal(t, append(args, ""), strings.Split(string(out), "\x00"))
	})
}

func TestOutputWithoutGangctl(t *testing.T) {
	dir := t.TempDir()
	r := request{id: "id", submitDir: dir, options: options{name: "a/b", output: "new/%x-%j-%a-%A%%{"}, command: []string{"sh", "-c", "echo out; echo err >&2"}}
	tools := t.TempDir()
	for _, name := range []string{"sh", "mkdir", "dirname"} {
		path, err := exec.LookPath(name)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(path, filepath.Join(tools, name)))
	}
	for range 2 {
		cmd := exec.Command(shell, r.commandLine()[1:]...)
		cmd.Env = []string{"PATH=" + tools, "GANG_RANK=3", "GANG_ATTEMPT=2"}
		require.NoError(t, cmd.Run())
	}
	kept, err := os.ReadFile(filepath.Join(dir, "new/a_b-id-3-2%{"))
	require.NoError(t, err)
	assert.Equal(t, "out\nerr\nout\nerr\n", string(kept))
}

func TestMissingFolder(t *testing.T) {
	r := request{submitDir: "/no/such/folder", command: []string{"echo", "ran"}}
	out, err := exec.Command(shell, r.commandLine()[1:]...).CombinedOutput()
	require.NoError(t, err)
	assert.Regexp(t, "isn't here; running in /.*\nran\n", string(out))

	r.workdir = r.submitDir
	out, err = exec.Command(shell, r.commandLine()[1:]...).Output()
	require.Error(t, err)
	assert.Empty(t, out)
}
