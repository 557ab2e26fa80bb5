package proxy_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// A change that the proxy took for none would be lost without a word. So this changes and removes each setting of a job
// that has most of Nomad's blocks, and holds the proxy's judgement against whether Nomad itself makes a new version.
func TestNoChangeIsTakenForTheSameJob(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Proxy: true})
	c.Nomad("node", "pool", "apply", c.WriteFile("pool.hcl", `node_pool "gpus" {}`))
	source, err := os.ReadFile("testdata/every-block.nomad.hcl")
	require.NoError(t, err)
	var original map[string]any
	_, err = c.API.Raw().Write("/v1/jobs/parse", api.JobsParseRequest{JobHCL: string(source)}, &original, nil)
	require.NoError(t, err)
	proxy := c.ProxyAPI()
	register := func(client *api.Client, id string, job map[string]any) (version uint64, err error) {
		job = maps.Clone(job)
		job["ID"] = id
		if _, err = client.Raw().Write("/v1/jobs", map[string]any{"Job": job}, nil, nil); err != nil {
			return 0, err
		}
		return *storedJob(c, id).Version, nil
	}
	_, err = register(proxy, "every-block", original)
	require.NoError(t, err)
	isSame := func(job map[string]any) bool {
		var plan api.JobPlanResponse
		_, err := proxy.Raw().Write("/v1/job/every-block/plan", map[string]any{"Job": job, "Diff": true}, &plan, nil)
		return err == nil && plan.Diff.Type == "None" && !strings.Contains(plan.Warnings, "may have changed")
	}
	require.True(t, isSame(original))

	tried, same := 0, 0
	eachVariant(original, "Job", func(change string) {
		if tried++; !isSame(original) {
			return
		}
		same++
		// Nomad's own judgement comes from a job that skips the proxy.
		var unchanged map[string]any
		_, err = c.API.Raw().Write("/v1/jobs/parse", api.JobsParseRequest{JobHCL: string(source)}, &unchanged, nil)
		require.NoError(t, err)
		before, err := register(c.API, "twin", unchanged)
		require.NoError(t, err)
		was := specOf(t, storedJob(c, "twin"))
		after, err := register(c.API, "twin", original)
		require.NoError(t, err)
		// Nomad makes a new version of any job with a scaling block, so what it stores must be compared too.
		if after != before {
			assert.JSONEq(t, was, specOf(t, storedJob(c, "twin")), "the proxy overlooks it when %s", change)
		}
	})
	t.Logf("%d of %d variants were taken for the same job", same, tried)
	assert.Greater(t, tried, 300)
}

// specOf returns the JSON of a stored job without what changes with each version.
func specOf(t *testing.T, job *api.Job) string {
	job.Version, job.SubmitTime, job.ModifyIndex, job.JobModifyIndex, job.Status = nil, nil, nil, nil, nil
	for _, group := range job.TaskGroups {
		if group.Scaling != nil {
			group.Scaling.CreateIndex, group.Scaling.ModifyIndex = 0, 0
		}
	}
	text, err := json.Marshal(job)
	require.NoError(t, err)
	return string(text)
}

// eachVariant removes each setting in a JSON value, and changes it, one at a time. It calls visit each time, and then puts it back.
func eachVariant(value any, path string, visit func(change string)) {
	if items, isList := value.([]any); isList {
		for i, item := range items {
			eachVariant(item, fmt.Sprintf("%s[%d]", path, i), visit)
		}
	}
	fields, _ := value.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		old := fields[name]
		if old == nil || old == "" || old == 0.0 || name == "ID" {
			continue
		}
		variants := []any{nil}
		switch old := old.(type) {
		case string:
			variants = append(variants, old+"x")
		case float64:
			variants = append(variants, old+1)
		case bool:
			variants = append(variants, !old)
		case []any:
			if len(old) > 1 {
				reversed := slices.Clone(old)
				slices.Reverse(reversed)
				variants = append(variants, old[:len(old)-1], reversed)
			}
		}
		for _, variant := range variants {
			if fields[name] = variant; variant == nil {
				delete(fields, name)
			}
			visit(fmt.Sprintf("%s.%s becomes %.60v", path, name, fmt.Sprint(variant)))
		}
		fields[name] = old
		eachVariant(old, path+"."+name, visit)
	}
}
