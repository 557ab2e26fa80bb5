package sched

import (
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Gangs with equal keys share one demand, and with it every plan that was found or ruled out. So a
// field that a key lacks must be listed here, which says that no placement depends on it.
var (
	// notInDemand has the fields that say who a gang is, when it may run, and what has happened to it.
	notInDemand = []string{
		"ID", "Namespace", "Queue", "Priority", "Submitted", "Phase", "Members", "Started", "NotBefore", "Preparing", "Starting", "StartDelay",
		"Former", "KeepUntil", "FormerPlaced", "NoPreempt", "DefersPreemption", "Walltime", "WarnBefore", "Warned",
		"After", "Endless", "Protected", "Grow", "Sticky", "Idleness",
		"Owner", "Parent", "InDoubtUntil", "Mobility", "Moves", "MovingTo",
	}
	// notInShape has those of the other fields that don't bear on whether one member fits on one node.
	// Throughput and MixModels do so only through the models that the shape is made for.
	notInShape = []string{
		"Topology", "Throughput", "MixModels", "Groups.Name", "Groups.Count", "Groups.Min", "Groups.Pool",
		"Groups.Limits", "Groups.Topology", "Groups.Preference", "Groups.Spreads",
	}
)

// keyedGang returns a gang that has one element in each slice of structs that a key reads.
func keyedGang() *Gang {
	return &Gang{Groups: []Group{{
		DistinctSet: 1, Variants: []Variant{{Shares: []Share{{Milli: 500}}}}, Limits: []Limit{{}}, Spreads: []Spread{{}},
	}}}
}

// eachChange gives one field after another a different value, and calls check while it has that.
// path names the field and the ones that it lies in, outermost first, as in "Groups", "Groups.Count".
func eachChange(v reflect.Value, path []string, check func(path []string)) {
	switch {
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			name := field.Name
			if len(path) > 0 {
				name = path[len(path)-1] + "." + name
			}
			eachChange(value, append(slices.Clip(path), name), check)
		}
	case v.Kind() == reflect.Slice && v.Len() > 0:
		eachChange(v.Index(0), path, check)
	default:
		before := reflect.ValueOf(v.Interface())
		v.Set(otherValue(v))
		check(path)
		v.Set(before)
	}
}

func otherValue(v reflect.Value) reflect.Value {
	other := reflect.New(v.Type()).Elem()
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
		other.SetBool(!v.Bool())
	case kind == reflect.String:
		other.SetString(v.String() + "x")
	case kind == reflect.Pointer:
		other.Set(reflect.New(v.Type().Elem()))
	case kind == reflect.Slice:
		other.Set(reflect.MakeSlice(v.Type(), 1, 1))
	case kind == reflect.Map:
		other.Set(reflect.MakeMap(v.Type()))
		other.SetMapIndex(reflect.Zero(v.Type().Key()), reflect.Zero(v.Type().Elem()))
	case v.CanInt():
		other.SetInt(v.Int() + 1)
	case v.CanUint():
		other.SetUint(v.Uint() + 1)
	default:
		other.SetFloat(v.Float() + 1)
	}
	return other
}

func TestEveryFieldOfAGangIsInTheCacheKeysOrListedAsIrrelevant(t *testing.T) {
	g, c := keyedGang(), newCatalog(newCluster(nil, nil))
	lookUp := func() (demandKey string, sh *shape) {
		sh = c.shape(g, &g.Groups[0], g.Groups[0].Variants[0], nil)
		c.key.reset()
		c.key.gang(g)
		return string(c.key.bytes), sh
	}
	usualKey, usualShape := lookUp()
	eachChange(reflect.ValueOf(g).Elem(), nil, func(path []string) {
		listedIn := func(list []string) bool {
			return slices.ContainsFunc(path, func(name string) bool { return slices.Contains(list, name) })
		}
		key, sh := lookUp()
		field := path[len(path)-1]
		assert.Equal(t, listedIn(notInDemand), key == usualKey, "%s must be either in keyBuilder.gang or in notInDemand", field)
		if key != usualKey {
			assert.Equal(t, listedIn(notInShape), sh == usualShape, "%s must be either in the key of catalog.shape or in notInShape", field)
		}
	})
}
