package reserve

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"caravan/internal/sched"
	"caravan/internal/seededtest"
)

func TestMain(m *testing.M) { seededtest.Main(m, 100) }

var monday = time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC)

// testCluster has the nodes a and b with four A100 each, and c with two H100.
func testCluster() Cluster {
	node := func(name, model string, gpus int) sched.Node {
		return sched.Node{Name: name, GPUs: slices.Repeat([]sched.GPU{{Model: model}}, gpus)}
	}
	return Cluster{
		Now: monday, Config: sched.Config{Queues: []sched.Queue{{Name: "lab", Limit: new(3.0)}, {Name: "vision", Parent: "lab"}}},
		Snapshot: &sched.Snapshot{Nodes: []sched.Node{node("a", "NVIDIA A100-SXM4", 4), node("b", "NVIDIA A100-SXM4", 4), node("c", "NVIDIA H100", 2)}},
	}
}

// inHours is a reservation for maintenance, from and to some hours after monday.
func inHours(name string, from, to int, change func(*Reservation)) Reservation {
	r := Reservation{Name: name, Start: monday.Add(time.Duration(from) * time.Hour), End: monday.Add(time.Duration(to) * time.Hour), Maintenance: true, AtStart: Leave}
	change(&r)
	return r
}

func TestImpossibleReservationsAreRefusedWithTheCause(t *testing.T) {
	c := testCluster()
	var others []Reservation
	for _, r := range []Reservation{
		inHours("weekly", 8, 10, func(r *Reservation) { r.Nodes, r.Weekly = []string{"a"}, true }),
		inHours("gpus", 8, 10, func(r *Reservation) { r.GPUs = 1 }),
	} {
		booked, err := c.Book(r, others)
		require.NoError(t, err)
		others = append(others, booked)
	}
	twoYears := 104 * 7 * 24 * time.Hour
	for cause, change := range map[string]func(*Reservation){
		`overlaps the reservation "gpus" on node "c"`: func(r *Reservation) { r.Nodes = []string{"b", "c"} },
		`"weekly" on node "a", from 2029-02-26 08:00`: func(r *Reservation) {
			r.AllNodes, r.Start, r.End = true, r.Start.Add(twoYears), r.End.Add(twoYears)
		},
		`only 5 of the 10 in service are unreserved`: func(r *Reservation) { r.GPUs = 6 },
		`has only 10 in service`:                     func(r *Reservation) { r.GPUs = 11 },
		`has only 0 in service of the model "A10"`:   func(r *Reservation) { r.GPUs, r.GPUModel = 1, "A10" },
		`no node named "bb"; the nearest is "b"`:     func(r *Reservation) { r.Nodes = []string{"bb"} },
		`no queue "visoin"; the nearest is "vision"`: func(r *Reservation) { r.GPUs, r.Maintenance, r.Queue = 1, false, "visoin" },
		`queue "lab" has a limit of 3 GPUs`:          func(r *Reservation) { r.GPUs, r.Maintenance, r.Queue = 4, false, "vision" },
		`named "gpus" already`:                       func(r *Reservation) { r.GPUs, r.Name = 1, "gpus" },
		`in the past`:                                func(r *Reservation) { r.GPUs, r.Start, r.End = 1, monday.Add(-time.Hour), monday },
		`it books nothing`:                           func(*Reservation) {},
		`must end after it starts; it books nothing`: func(r *Reservation) { r.End = r.Start },
		`at most 166 hours`:                          func(r *Reservation) { r.Weekly, r.End = true, r.Start.Add(week) },
		`it is for nobody`:                           func(r *Reservation) { r.Maintenance = false },
		`no job runs during maintenance`:             func(r *Reservation) { r.Users = []string{"alice"} },
		`the name "a\x1b[0m" must be`:                func(r *Reservation) { r.Name = "a\x1b[0m" },
		`the time zone "Local" is unknown`:           func(r *Reservation) { r.Zone = "Local" },
		`is "kill": write leave, requeue or stop`:    func(r *Reservation) { r.AtStart = "kill" },
	} {
		_, err := c.Book(inHours("new", 9, 11, change), others)
		assert.ErrorContains(t, err, cause)
	}
}

func TestGPUsArePickedWhereTheyWillBeFreeAndOnFewNodes(t *testing.T) {
	c := testCluster()
	pick := func(gpus int) gpuSet {
		booked, err := c.Book(inHours("r", 1, 2, func(r *Reservation) { r.GPUs = gpus }), nil)
		require.NoError(t, err)
		return booked.Picked
	}
	assert.Equal(t, gpuSet{"c": {0, 1}}, pick(2))
	assert.Equal(t, gpuSet{"a": {0, 1, 2, 3}, "c": {0}}, pick(5))

	onA := &sched.Gang{Phase: sched.Active, Started: Seconds(monday), Walltime: 3600, Members: []sched.Member{{GPUs: []sched.BookedShare{{GPU: 0, Milli: 100}}}}}
	c.Snapshot.Gangs = []*sched.Gang{onA}
	assert.Equal(t, gpuSet{"a": {0, 1, 2, 3}}, pick(4))
	onA.Preparing, c.Snapshot.Now = true, Seconds(monday)+1
	assert.Equal(t, gpuSet{"b": {0, 1, 2, 3}}, pick(4), "its walltime has yet to begin")
	onA.Preparing = false
	onA.Walltime++
	assert.Equal(t, gpuSet{"b": {0, 1, 2, 3}}, pick(4))
	assert.Len(t, pick(10)["a"], 4, "a busy GPU is taken last")
}

func TestALostGPUIsReplacedByOneThatIsFree(t *testing.T) {
	c := testCluster()
	r, err := c.Book(inHours("r", 0, 2, func(r *Reservation) { r.GPUs, r.GPUModel = 3, "a100" }), nil)
	require.NoError(t, err)
	_, changed := c.ReplaceLostGPUs([]Reservation{r})
	assert.False(t, changed)

	c.OutOfService = []bool{true, false, false}
	c.Snapshot.Others = []sched.Other{{Member: sched.Member{Node: 1, GPUs: []sched.BookedShare{{GPU: 0}, {GPU: 1}}}}}
	mended, changed := c.ReplaceLostGPUs([]Reservation{r})
	require.True(t, changed)
	assert.Equal(t, gpuSet{"a": {0}, "b": {2, 3}}, mended[0].Picked)
	assert.Equal(t, gpuSet{"a": {0, 1, 2}}, r.Picked, "the original stays as it is")
	assert.Equal(t, []string{"only 2 of its 3 GPUs are in service, and no free one has taken the others' place"}, c.Warnings(&mended[0]))
	_, changed = c.ReplaceLostGPUs(mended)
	assert.False(t, changed)
}

// It goes through five weeks hour by hour, and uses none of the package's own arithmetic on times.
func TestNoGPUIsEverReservedTwice(t *testing.T) {
	accepted, refused := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		c := testCluster()
		var all []Reservation
		for i := range 8 {
			from := rapid.IntRange(0, 400).Draw(t, "from")
			booked, err := c.Book(inHours(fmt.Sprint("r", i), from, from+rapid.IntRange(1, 100).Draw(t, "hours"), func(r *Reservation) {
				r.Weekly, r.GPUs = rapid.Bool().Draw(t, "weekly"), rapid.SampledFrom([]int{0, 1, 3, 6}).Draw(t, "GPUs")
				r.Nodes = rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 0, 2).Draw(t, "nodes")
				r.AllNodes = len(r.Nodes) == 0
			}), all)
			if err != nil {
				refused++
				continue
			}
			all, accepted = append(all, booked), accepted+1
		}
		c.OutOfService = []bool{rapid.Bool().Draw(t, "a is lost"), false, false}
		all, _ = c.ReplaceLostGPUs(all)
		for hour := range 5 * 7 * 24 {
			var taken [3]uint64
			for _, r := range all {
				require.Equal(t, r.GPUs, count(r.Picked))
				since := monday.Add(time.Duration(hour) * time.Hour).Sub(r.Start)
				if r.Weekly && since > 0 {
					since %= week
				}
				if since < 0 || since >= r.End.Sub(r.Start) {
					continue
				}
				for node, reserved := range r.room(c.Snapshot.Nodes) {
					if reserved.Whole {
						reserved.GPUs = 0b1111
					}
					require.Zero(t, taken[node]&reserved.GPUs, "%s at hour %d", r.Name, hour)
					taken[node] |= reserved.GPUs
				}
			}
		}
	})
	assert.Greater(t, min(accepted, refused), 100)
}

func TestARefusalSaysWhatElseToTry(t *testing.T) {
	c := testCluster()
	c.Config.Queues[0].Models = []sched.ModelShare{{Name: "A100", Limit: new(1.0)}}
	forVision := func(model string) Reservation {
		return inHours("course", 8, 10, func(r *Reservation) {
			r.GPUs, r.GPUModel, r.Maintenance, r.Queue, r.Weekly = 2, model, false, "vision", true
		})
	}
	_, err := c.Book(forVision("a100"), nil)
	require.ErrorContains(t, err, `queue "lab" has a limit of 1 GPUs of model "A100"`)
	_, err = c.Book(forVision("V100"), nil)
	require.ErrorContains(t, err, `its models are "NVIDIA A100-SXM4", "NVIDIA H100"`)
	course, err := c.Book(forVision("H100"), nil)
	require.NoError(t, err)

	_, err = c.Book(inHours("one", 8, 10, func(r *Reservation) { r.Nodes = []string{"c"} }), []Reservation{course})
	require.ErrorContains(t, err, `picked on other nodes, delete "course"`)
	all := inHours("all", 8, 10, func(r *Reservation) { r.AllNodes = true })
	_, err = c.Book(all, []Reservation{course})
	require.ErrorContains(t, err, `to leave out that week, delete "course"`)
	course.Start, course.End = course.Start.Add(week), course.End.Add(week)
	_, err = c.Book(course, []Reservation{all})
	assert.NoError(t, err, "the advice works")
}
