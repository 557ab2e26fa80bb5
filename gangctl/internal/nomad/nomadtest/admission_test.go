package nomadtest_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/gate"
)

// manualController lets a test take the controller's steps itself, for one job.
type manualController struct {
	*testing.T
	ctx    context.Context
	client *nomad.Client
	mirror *nomad.Mirror
	key    jobspec.Key
	held   []byte
}

func (d *manualController) submit(id, seconds string, count int) {
	task := sleepTask(seconds, 1000)
	job := jobtest.Read(d, jobtest.Held(id, jobtest.Group("g", count, task)))
	d.key, d.held = job.Key, job.Raw
	require.NoError(d, d.client.Submit(d.ctx, d.key, d.held, nil))
}

func (d *manualController) job() *jobspec.Job { return d.mirror.Entry(d.key).Job }

// await waits until Nomad has settled with allocations in these states, in any order.
func (d *manualController) await(what string, want ...string) {
	d.Helper()
	harness.Poll(d, what, func() error {
		if err := d.mirror.List(d.ctx, d.client, keepNothing); err != nil || !d.mirror.Settled(d.job()) {
			return errors.Join(err, errors.New("not settled"))
		}
		var got []string
		for _, a := range d.mirror.Entry(d.key).Allocs {
			got = append(got, fmt.Sprint(a.Status, map[bool]string{true: " leaving"}[a.Leaving], map[bool]string{true: " ok"}[a.Tasks["t"].Succeeded()]))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return errors.New(strings.Join(got, ", "))
		}
		return nil
	})
}

func (d *manualController) admit(token string) {
	node, plan := slices.Collect(maps.Values(d.mirror.Nodes()))[0], jobtest.Plan(d.job().Spec, token)
	plan.Groups[0].Nodes, plan.Groups[0].Shares[0].GPUs = []string{node.ID}, []string{node.GPUs[0].UUID, node.GPUs[1].UUID}
	raw, err := d.job().Spec.Admit(plan)
	require.NoError(d, err)
	_, err = d.client.Replace(d.ctx, d.job(), raw)
	require.NoError(d, err)
}

func (d *manualController) openGate(token string) {
	roster := gate.Roster{Token: token, Groups: []gate.Group{{Tasks: []gate.Task{{Name: "t"}}}}}
	for _, a := range d.mirror.Entry(d.key).Allocs {
		roster.Members = append(roster.Members, gate.Member{Alloc: gate.ShortID(a.ID), Ports: []int{1, 2}})
	}
	text, err := roster.Encode()
	require.NoError(d, err)
	v := nomad.Variable{Namespace: api.DefaultNamespace, Path: jobspec.GatePath(d.key.ID, "g"), Item: gate.RosterItem}
	index, err := d.client.WriteVariable(d.ctx, v, text, 0)
	require.NoError(d, err)
	_, err = d.client.WriteVariable(d.ctx, v, "other", 0)
	require.ErrorIs(d, err, nomad.ErrConflict)
	require.ErrorIs(d, d.client.DeleteVariable(d.ctx, v, index+1), nomad.ErrConflict)
}

// admitsGangs goes through what an admission relies on.
func admitsGangs(t *testing.T, c cluster) {
	client := nomad.New(c.api)
	d := &manualController{T: t, ctx: t.Context(), client: client, mirror: nomad.NewMirror()}
	d.submit("long", "3600", 3)
	d.await("a held job is not placed")
	first, registered := d.job(), d.mirror.Entry(d.key).Resubmitted
	d.submit("long", "3600", 3)
	d.await("it is submitted again")
	require.Equal(t, first.Index, d.job().Index, "the same jobspec makes no new version")
	require.Greater(t, d.mirror.Entry(d.key).Resubmitted, registered, "but it leaves an evaluation")

	d.admit("a")
	d.await("Nomad places what fits", "pending", "pending")
	_, err := client.Replace(d.ctx, first, d.held)
	require.ErrorIs(t, err, nomad.ErrConflict)
	require.Equal(t, first.Spec.Fingerprint, d.job().Spec.Fingerprint)
	d.openGate("a")
	d.await("the gate opens", "running", "running")
	d.submit("long", "3600", 3)
	d.await("the held form leaves them running", "running", "running")
	for _, a := range d.mirror.Entry(d.key).Allocs {
		require.NoError(t, client.StopAlloc(d.ctx, a))
	}
	d.await("stopped members are complete, and not replaced", "complete leaving", "complete leaving")
	require.False(t, d.job().Dead)
	unknown := &nomad.Alloc{ID: "00000000-0000-0000-0000-000000000000", Job: d.key}
	require.ErrorIs(t, client.StopAlloc(d.ctx, unknown), nomad.ErrConflict, "a stop that did nothing must be repeated")

	d.submit("short", "0", 2)
	d.await("another job is held")
	d.admit("b")
	d.await("it is placed", "pending", "pending")
	d.openGate("b")
	d.await("it succeeds", "complete ok", "complete ok")
	raw, err := d.job().Resize(map[string]int{"g": 1}, jobspec.Plan{})
	require.NoError(t, err)
	_, err = client.Replace(d.ctx, d.job(), raw)
	require.NoError(t, err)
	d.await("a new version places a finished member again, which the gate refuses", "complete ok", "complete ok", "failed")

	require.NoError(t, client.Stop(d.ctx, d.key, true))
	require.NoError(t, d.mirror.List(d.ctx, client, keepNothing))
	require.Nil(t, d.job())
}

func keepNothing(jobspec.Key) (uint64, bool) { return 0, false }
