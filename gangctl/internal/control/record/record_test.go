package record

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/internal/gate"
)

func fixture(t testing.TB, name string) string {
	stored, err := os.ReadFile("testdata/" + name + ".json")
	require.NoError(t, err)
	return string(stored)
}

func encode(t testing.TB, value any) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func TestStoredFormatsOpenWhole(t *testing.T) {
	for name, target := range map[string]any{
		"record-v1": &Record{}, "family-v1": &Record{}, "history-v1": &page{}, "usage-v1": &Usage{}, "workload-v1": &Workload{},
	} {
		require.NoError(t, decode(fixture(t, name), 1, target), name)
		require.JSONEq(t, fixture(t, name), encode(t, target), name)
	}
	r, err := Decode(fixture(t, "record-v1"))
	require.NoError(t, err)
	require.Equal(t, []Member{{"aaaaaaaa-aaaa", true}, {"bbbbbbbb-bbbb", false}}, r.Current.Groups[0].Members)
	r, err = Decode(fixture(t, "family-v1"))
	require.NoError(t, err)
	require.Equal(t, []bool{true, false, true}, []bool{r.Family.Succeeded.Has(0), r.Family.Succeeded.Has(1), r.Family.Succeeded.Has(2)})
}

func TestANewerFormatIsRefused(t *testing.T) {
	_, err := Decode(`{"version":3,"phase":"running"}`)
	require.ErrorContains(t, err, "format 3 is unknown")
}

func TestImpossibleRanksAreRefused(t *testing.T) {
	for _, ranks := range []string{"[0]", "[0,-1]", "[0,2048]"} {
		_, err := Decode(`{"version":2,"phase":"running","current":{"groups":[{"members":["a","b"],"ranks":` + ranks + `}]}}`)
		require.ErrorContains(t, err, "without a possible rank")
	}
}

func TestTheLargestRecordsFitAVariable(t *testing.T) {
	const variableSize = 64 << 10
	gang := &Record{Past: slices.Repeat([]report.Attempt{{Reason: strings.Repeat("x", 500)}}, 10)}
	gang.Current.Groups = []Group{{Members: slices.Repeat([]Member{{"aaaaaaaa-aaaa", true}}, gate.MaxMembers)}}
	gang.Current.Groups[0].Ranks = slices.Repeat([]int{gate.MaxMembers - 1}, gate.MaxMembers)
	array := &Record{Family: &Family{}}
	array.Family.Succeeded.Add(jobspec.MaxIndependent)
	array.Family.Failed.Add(jobspec.MaxIndependent)
	var history page
	require.NoError(t, decode(fixture(t, "history-v1"), 1, &history))
	history.Endings[0].Reason = strings.Repeat("<", 500)
	history = page{}.with(slices.Repeat(history.Endings, endingsPerPage), endingsPerPage)
	for _, value := range []any{gang, array, history} {
		require.Less(t, len(encode(t, value)), variableSize)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(fixture(f, "record-v1"))
	f.Add(fixture(f, "family-v1"))
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := Decode(text); err == nil {
			require.Equal(t, r, r.Clone())
		}
	})
}
