package sched

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// stateDump writes out all that can be reached from a value, so a field that is added to the state is
// compared without anybody having to think of it.
type stateDump struct {
	strings.Builder
	visited map[visit]int
}

type visit struct {
	address uintptr
	to      reflect.Type
}

// notState names the fields that a rollback need not restore: caches, and the findings of searches.
var notState = []string{
	"roomCaches", "planner", "distinctTaken", "backfillRooms", "next", "nextWithinQuota", "nextKnown", "demand", "wholeDemand",
	"awaitsMinRunTime", "awaitsDownloadOf", "awaitsMoves", "knownModels", "sharedBudgets",
}

func dumpState(tx *transaction, waiting []*waiter) string {
	d := stateDump{visited: map[visit]int{}}
	d.write(reflect.ValueOf([]any{&tx.state, waiting}))
	return d.String()
}

func (d *stateDump) write(v reflect.Value) {
	switch v.Kind() {
	case reflect.Interface:
		d.write(v.Elem())
	case reflect.Pointer:
		d.writePointer(v)
	case reflect.Struct:
		for i := range v.NumField() {
			name, field := v.Type().Field(i).Name, v.Field(i)
			if slices.Contains(notState, name) || name == "removals" && allZero(field) {
				continue
			}
			d.WriteString("\n" + name + ":")
			d.write(field)
		}
	case reflect.Slice:
		for i := range v.Len() {
			d.write(v.Index(i))
		}
		d.WriteString(";")
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		for _, key := range keys {
			d.write(key)
			d.write(v.MapIndex(key))
		}
	default:
		fmt.Fprint(d, " ", v)
	}
}

func (d *stateDump) writePointer(v reflect.Value) {
	key := visit{v.Pointer(), v.Type()}
	switch {
	case v.IsNil():
		d.WriteString(" nil")
	case v.Type() == reflect.TypeFor[*Gang]():
		d.write(v.Elem().FieldByName("ID"))
	case d.visited[key] > 0:
		fmt.Fprint(d, " #", d.visited[key])
	default:
		d.visited[key] = len(d.visited) + 1
		d.write(v.Elem())
	}
}

func allZero(numbers reflect.Value) bool {
	for i := range numbers.Len() {
		if !numbers.Index(i).IsZero() {
			return false
		}
	}
	return true
}

// requireCachesAgree holds what the rooms have cached to what their nodes say.
func requireCachesAgree(t *rapid.T, tx *transaction, w *waiter) {
	rebuilt := tx.reservations
	rebuilt.backfillRooms = nil
	for _, rooms := range [][2]*room{
		{tx.free.clone(), tx.free}, {tx.soon.clone(), tx.soon}, {rebuilt.roomFor(w.end), tx.reservations.roomFor(w.end)},
	} {
		for _, sh := range w.demand.alternatives[0].shapes {
			require.Equal(t, rooms[0].fitCounts(sh).byNode, rooms[1].fitCounts(sh).byNode)
		}
	}
}

// countChanges adds up what a cycle has done, by kind.
func countChanges(tx *transaction) map[string]int {
	counts := map[string]int{"reservation": len(tx.reservations.all), "promise": len(tx.decision.Promised)}
	for _, a := range tx.decision.Admissions {
		if slices.ContainsFunc(tx.occupants.all, func(o *occupant) bool { return o.gang.ID == a.Gang && o.isNew }) {
			counts["admission"]++
		} else {
			counts["growth"]++
		}
	}
	for _, o := range tx.occupants.all {
		switch {
		case o.stop != nil && o.stop.Kind == Shrink:
			counts["shrinking"]++
		case o.stop != nil && o.stop.Kind == Move:
			counts["move"]++
		case o.stop != nil:
			counts["preemption"]++
		case o.restart != nil && len(o.members) == 0:
			counts["release of restart room"]++
		}
	}
	for _, q := range tx.queues.byName {
		if q.reservedFor != nil {
			counts["reserved limit"]++
		}
	}
	if tx.queues.root.blocker != nil {
		counts["strict order"]++
	}
	return counts
}

// Some turns are taken for good. All the others and the final actions are then run and rolled back.
func TestRollbackRestoresTheState(t *testing.T) {
	rolledBack := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		play(t, func(world *world) {
			if !rapid.Bool().Draw(t, "roll back") {
				return
			}
			tx, list := withoutCache(world.scheduler()).prepare(&world.Snapshot)
			committed := between(t, "committed turns", 0, len(list.ready)/2)
			for _, w := range list.ready[:committed] {
				takeTurn(tx, w)
			}
			before, countsBefore := dumpState(tx, list.ready), countChanges(tx)
			tx.try(func() bool {
				for _, w := range list.ready[committed:] {
					takeTurn(tx, w)
				}
				for _, act := range finalActions {
					act(tx)
				}
				for kind, count := range countChanges(tx) {
					rolledBack[kind] += count - countsBefore[kind]
				}
				return false
			})
			require.Equal(t, before, dumpState(tx, list.ready))
			for _, w := range list.ready {
				requireCachesAgree(t, tx, w)
			}
		})
	})
	maps.DeleteFunc(rolledBack, func(_ string, count int) bool { return count == 0 })
	require.Len(t, rolledBack, 10, "the test must reach every kind of change: %v", rolledBack)
	t.Log(rolledBack)
}

func TestAFailedInnerTryKeepsTheOuterOnesChanges(t *testing.T) {
	w := newWorld(t, DefaultConfig(), testNodes(1, 2)...)
	w.submit(testGang("a", testGroup("w", 1, 1000)))
	w.submit(testGang("b", testGroup("w", 1, 1000)))
	tx, list := w.scheduler().prepare(&w.Snapshot)
	tx.try(func() bool {
		require.True(t, admit(tx, list.ready[0]))
		tx.try(func() bool {
			require.True(t, admit(tx, list.ready[1]))
			return false
		})
		return true
	})
	admissions := tx.finish().Admissions
	require.Len(t, admissions, 1)
	require.Equal(t, "a", admissions[0].Gang)
	require.EqualValues(t, 1000, tx.free.nodes[0].totalMilli())
}
