package jobspec_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
)

func TestARerunHasNothingOfTheEarlierRun(t *testing.T) {
	task := jobtest.Task("main")
	task.Config["args"] = []any{"logs/old.txt", 7}
	source := jobtest.Held("old", jobtest.Group("workers", 5, task))
	source.Meta = map[string]string{"gang_mode": "independent", "gang_after_success": "first", "gang_after_any": "second"}
	source.Stop, source.NomadTokenID, source.VersionTag = new(true), new("accessor"), &api.JobVersionTag{Name: "tag"}
	old, err := jobtest.Read(t, source).WithLogin("alice")
	require.NoError(t, err)

	same, err := old.Spec.Again(jobspec.Rerun{ID: "old"})
	require.NoError(t, err)
	assert.Equal(t, old.Spec.Fingerprint, same.Spec.Fingerprint)
	assert.Equal(t, []any{jobspec.Held, false, "", ""}, []any{same.Form, same.Stop, same.Accessor, same.Login})
	assert.Nil(t, same.Spec.Source.VersionTag)

	for idInArgs, want := range map[bool]string{false: "logs/old.txt", true: "logs/new.txt"} {
		next, err := old.Spec.Again(jobspec.Rerun{ID: "new", IDInArgs: idInArgs, Indexes: []int{1, 4}, WithoutDependencies: true})
		require.NoError(t, err)
		assert.Equal(t, []any{"new", "old", []int{1, 4}, 5}, []any{next.ID, next.Name, next.Spec.Options.Indexes, next.Spec.Options.ArraySize})
		assert.Empty(t, next.Spec.Options.After)
		assert.Equal(t, []any{want, 7.0}, next.Spec.Groups[0].Source.Tasks[0].Config["args"])
	}
	second, err := old.Spec.Again(jobspec.Rerun{ID: "new", Indexes: []int{1, 4}, Succeeded: []int{0, 2}})
	require.NoError(t, err)
	third, err := second.Spec.Again(jobspec.Rerun{ID: "newer", Indexes: []int{4}, Succeeded: []int{1}})
	require.NoError(t, err)
	assert.Equal(t, []int{0, 1, 2}, third.Spec.Options.SucceededBefore)
	following, err := old.Spec.Again(jobspec.Rerun{ID: "new", Successors: map[string]string{"first": "third"}})
	require.NoError(t, err)
	assert.Subset(t, following.Spec.Source.Meta, map[string]string{"gang_after_success": "third", "gang_after_any": "second"})
	_, err = old.Spec.Again(jobspec.Rerun{ID: "new", Indexes: []int{5}})
	assert.ErrorContains(t, err, "no member with the index 5")
}
