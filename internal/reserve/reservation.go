// Package reserve is the operators' advance reservations: when they hold, which nodes and GPUs they have, and
// whether one more is possible. It does no I/O, and reads no clock. The scheduler gets them as
// sched.AdvanceReservation, and decides all that follows from them.
package reserve

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// The values of Reservation.AtStart.
const (
	Leave   = "leave"
	Requeue = "requeue"
	Stop    = "stop"
)

const (
	// Most is how many reservations there may be at a time.
	Most     = 200
	mostGPUs = 1 << 20
	week     = 7 * 24 * time.Hour
	// longestWeekly leaves a gap between two weeks' times even when the clocks change.
	longestWeekly = week - 2*time.Hour
	// latestYear keeps all arithmetic on times far from overflow.
	latestYear = 2200
)

// Reservation books nodes or GPUs. Its slices and its map never change once it is made.
type Reservation struct {
	Name string `json:"name"`
	// Start and End are the first time. A Weekly one comes again at the same times on the clocks of Zone, which is
	// a name such as "Europe/Berlin". "" means UTC.
	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`
	Weekly bool      `json:"weekly,omitempty"`
	Zone   string    `json:"zone,omitempty"`

	// Without GPUs it has the Nodes of these names, or AllNodes, which includes those that join later. Otherwise it
	// has so many GPUs, on those nodes if any are given, and of GPUModel if that is.
	Nodes    []string `json:"nodes,omitempty"`
	AllNodes bool     `json:"all_nodes,omitempty"`
	GPUs     int      `json:"gpus,omitempty"`
	GPUModel string   `json:"gpu_model,omitempty"`
	// Picked has the GPUs that Book chose: by the name of a node, their positions among its GPUs.
	Picked map[string][]int `json:"picked,omitempty"`

	// It is for the jobs in or below Queue and for those of Users, or else for Maintenance.
	Queue       string   `json:"queue,omitempty"`
	Users       []string `json:"users,omitempty"`
	Maintenance bool     `json:"maintenance,omitempty"`

	// AtStart says what happens to others' jobs that still run in it.
	AtStart string `json:"at_start"`
	// Drain is how long before each start the jobs without a walltime are kept off. Nil means always.
	Drain *time.Duration `json:"drain_ns,omitempty"`

	CreatedBy string `json:"created_by,omitempty"`
}

var namePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`) })

// Validate reports all that is wrong with a reservation by itself.
func (r *Reservation) Validate() error {
	var problems []string
	refuse := func(wrong bool, format string, args ...any) {
		if wrong {
			problems = append(problems, fmt.Sprintf(format, args...))
		}
	}
	refuse(!namePattern().MatchString(r.Name), `the name %.80q must be 1 to 64 letters, digits, ".", "_" and "-", and begin with a letter or a digit`, r.Name)
	if _, err := LoadZone(r.Zone); err != nil {
		problems = append(problems, err.Error())
	}
	refuse(!r.End.After(r.Start), "it must end after it starts")
	refuse(r.Start.Unix() < 0 || r.End.Year() > latestYear, "its times must be between 1970 and %d", latestYear)
	refuse(r.Weekly && r.End.Sub(r.Start) > longestWeekly, "a weekly reservation lasts at most 166 hours, or it could overlap itself")
	refuse(r.GPUs < 0 || r.GPUs > mostGPUs, "the number of GPUs is %d: give one from 1 to %d", r.GPUs, mostGPUs)
	refuse(r.GPUs == 0 && len(r.Nodes) == 0 && !r.AllNodes, "it books nothing: give nodes or a number of GPUs")
	refuse(r.AllNodes && len(r.Nodes) > 0, "give all nodes or some, not both")
	refuse(r.GPUModel != "" && r.GPUs == 0, "a GPU model needs a number of GPUs")
	refuse(slices.Contains(r.Nodes, "") || slices.Contains(r.Users, ""), "the name of a node or a user is empty")
	forJobs := r.Queue != "" || len(r.Users) > 0
	refuse(!forJobs && !r.Maintenance, "it is for nobody: give a queue, users or maintenance")
	refuse(forJobs && r.Maintenance, "no job runs during maintenance, so that goes with neither a queue nor users")
	refuse(!slices.Contains([]string{Leave, Requeue, Stop}, r.AtStart), "what happens at its start is %.40q: write leave, requeue or stop", r.AtStart)
	refuse(r.Drain != nil && *r.Drain < 0, "the time to drain is negative")
	if len(problems) > 0 {
		return errors.New(strings.Join(problems, "; "))
	}
	return nil
}

// Current returns those of some reservations that have a time still to end.
func Current(all []Reservation, now time.Time) []Reservation {
	return slices.DeleteFunc(slices.Clone(all), func(r Reservation) bool { return !r.Weekly && !r.End.After(now) })
}
