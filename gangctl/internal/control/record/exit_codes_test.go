package record

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec"
)

func TestEveryMemberOfALargeArrayKeepsItsExitCode(t *testing.T) {
	for size, different := range map[int]int{1: 1, 25_000: 255, jobspec.MaxIndependent: 15} {
		random := rand.New(rand.NewPCG(1, uint64(size)))
		var codes, stored ExitCodes
		want, got := make([]int, size), make([]int, size)
		for _, rank := range random.Perm(size) {
			want[rank] = random.IntN(different + 1)
			codes.Add(rank, want[rank], size)
		}
		text := encode(t, codes)
		require.Less(t, len(text), 35_000)
		require.NoError(t, json.Unmarshal([]byte(text), &stored))
		for rank := range got {
			got[rank] = stored.Of(rank)
		}
		require.Equal(t, want, got)
	}
}

func TestACodeThatFindsNoRoomIsUnknown(t *testing.T) {
	var codes ExitCodes
	for rank := range 16 {
		codes.Add(rank, -1-rank, jobspec.MaxIndependent)
	}
	codes.Add(16, -1, jobspec.MaxIndependent)
	require.Equal(t, []int{-15, 0, -1, 0}, []int{codes.Of(14), codes.Of(15), codes.Of(16), codes.Of(17)})
}
