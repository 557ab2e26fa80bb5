package expand

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestTheShellReadsBackWhatWasQuoted(t *testing.T) {
	letters := rapid.OneOf(rapid.ByteRange(1, 255), rapid.SampledFrom([]byte("'\"\\ \n$`!a")))
	words := make([]string, 2000)
	for seed := range words {
		words[seed] = string(rapid.SliceOfN(letters, 0, 12).Example(seed))
	}
	for _, shell := range []string{"sh", "bash"} {
		out, err := exec.Command(shell, "-c", `printf '%s\0' `+Join(words)).Output()
		require.NoError(t, err)
		require.Equal(t, strings.Join(words, "\x00")+"\x00", string(out))
	}
}
