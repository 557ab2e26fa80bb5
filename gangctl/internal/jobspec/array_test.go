package jobspec_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
)

func TestListsOfIndexes(t *testing.T) {
	for text, want := range map[string][]int{
		"0": {0}, "23, 4 ,17": {4, 17, 23}, "3-5,9": {3, 4, 5, 9}, "10-35:10": {10, 20, 30}, "7-7": {7},
		"0-999999999:999999999": {0, jobspec.MaxIndex},
	} {
		got, err := jobspec.ParseIndexes(text)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
	for text, problem := range map[string]string{
		"": "neither", "1,": "neither", "-1": "neither", "1-": "neither", "+1": "neither", "1-2-3": "neither", "4:2": "neither", "0-9%2": "neither",
		"1000000000": "from 0 to 999999999", "5-3": "backwards", "1-9:0": "step of 0", "1-5,3": "index 3 is there twice",
		"0-999999999": "at most 50000", "1-50000,0": "at most 50000", strings.Repeat("1,", 60_000): "at most 50000",
	} {
		_, err := jobspec.ParseIndexes(text)
		require.ErrorContains(t, err, problem, "%.40s", text)
	}
}

func FuzzParseIndexes(f *testing.F) {
	for _, seed := range []string{"4,17,30-39,100-199:10", "1-50000", "0-999999999:20001", "1,2,4,5,6", "9-1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		indexes, err := jobspec.ParseIndexes(text)
		if err != nil {
			require.Less(t, len(err.Error()), 600)
			return
		}
		require.True(t, slices.IsSorted(indexes) && len(indexes) <= jobspec.MaxIndependent)
		require.True(t, indexes[0] >= 0 && indexes[len(indexes)-1] <= jobspec.MaxIndex)
		again, err := jobspec.ParseIndexes(jobspec.FormatIndexes(indexes))
		require.NoError(t, err)
		require.Equal(t, indexes, again)
	})
}

// arrayOfFive has two groups, of two and three members.
func arrayOfFive() *api.Job {
	job := jobtest.Held("array", jobtest.Group("a", 2, jobtest.Task("t")), jobtest.Group("b", 3, jobtest.Task("t")))
	return job.SetMeta("gang_mode", "independent")
}

// told returns each member's group, index, count and NOMAD_ALLOC_INDEX.
func told(t *testing.T, spec *jobspec.Spec) (members []string) {
	require.NoError(t, spec.Problem)
	for _, group := range spec.DerivedGroups("token") {
		for id := group.DerivedID; id.Number < group.Count; id.Number++ {
			raw, err := spec.Derive(id, group.FirstRank+id.Number)
			require.NoError(t, err)
			member, err := jobspec.Read(raw)
			require.NoError(t, err)
			require.NoError(t, member.Spec.Problem)
			require.True(t, spec.Derives(id, member.Spec))
			env := member.Spec.Groups[0].Source.Tasks[0].Env
			members = append(members, strings.Join([]string{group.Group, env["GANG_INDEX"], env["GANG_COUNT"], env["NOMAD_ALLOC_INDEX"]}, " "))
		}
	}
	return members
}

func TestMembersTakeTheIndexesInAscendingOrder(t *testing.T) {
	spec := jobtest.Read(t, arrayOfFive().SetMeta(jobspec.ArrayKey, "40,7,10-30:10")).Spec
	require.Equal(t, []string{"a 7 5 7", "a 10 5 10", "b 20 5 20", "b 30 5 30", "b 40 5 40"}, told(t, spec))
}

func TestEveryPartOfAnArrayTellsItsMembersWhatTheWholeDid(t *testing.T) {
	narrow := func(spec *jobspec.Spec, indexes []int) *jobspec.Spec {
		raw, err := spec.Narrow(indexes)
		require.NoError(t, err)
		job, err := jobspec.Read(raw)
		require.NoError(t, err)
		return job.Spec
	}
	for _, job := range []*api.Job{arrayOfFive(), arrayOfFive().SetMeta(jobspec.ArrayKey, "7,10-40:10")} {
		whole := jobtest.Read(t, job).Spec
		all := told(t, whole)
		for subset := 1; subset < 1<<len(all); subset++ {
			var indexes []int
			var want []string
			for rank := range all {
				if subset>>rank&1 == 1 {
					indexes, want = append(indexes, whole.ArrayIndex(rank)), append(want, all[rank])
				}
			}
			part := narrow(whole, indexes)
			require.Equal(t, want, told(t, part))
			require.Equal(t, want[len(want)-1:], told(t, narrow(part, indexes[len(indexes)-1:])))
		}
		_, err := whole.Narrow([]int{8})
		require.ErrorContains(t, err, "no member with the index 8")
	}
}

func TestArraysThatAreInvalid(t *testing.T) {
	for problem, change := range map[string]func(*api.Job){
		"has 2 indexes, and the job's count is 5": func(job *api.Job) { job.Meta[jobspec.ArrayKey] = "1,2" },
		"runs backwards":                 func(job *api.Job) { job.Meta[jobspec.ArrayKey] = "5-1" },
		"needs a batch job":              func(job *api.Job) { job.Type = new(api.JobTypeService) },
		`with gang_mode = "independent"`: func(job *api.Job) { delete(job.Meta, "gang_mode") },
		"above its first index, 3":       func(job *api.Job) { job.TaskGroups[1].SetMeta("gang_array_offset", "4") },
		"need gang_array":                func(job *api.Job) { job.Meta = map[string]string{"gang_array_size": "9"} },
	} {
		job := arrayOfFive().SetMeta(jobspec.ArrayKey, "1-5")
		change(job)
		require.ErrorContains(t, jobtest.Read(t, job).Spec.Problem, problem)
	}
}
