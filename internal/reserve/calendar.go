package reserve

import (
	"fmt"
	"iter"
	"time"
	_ "time/tzdata" // A controller in a container may have no time zones of its own.
)

// Window is one time of a reservation. It ends just before End.
type Window struct{ Start, End time.Time }

// LoadZone is time.LoadLocation without "Local", which would mean something else on each controller.
func LoadZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" {
		return nil, fmt.Errorf("the time zone %.80q is unknown: give a name such as Europe/Berlin or UTC", name)
	}
	return zone, nil
}

// Windows yields the times of a valid reservation that end after a moment, in their order and in its zone. Those of
// a weekly one never run out.
func (r *Reservation) Windows(after time.Time) iter.Seq[Window] {
	zone, err := LoadZone(r.Zone)
	if err != nil {
		zone = time.UTC
	}
	first := Window{r.Start.In(zone), r.End.In(zone)}
	return func(yield func(Window) bool) {
		if first.End.After(after) && !yield(first) || !r.Weekly {
			return
		}
		// A change of the clocks moves a window by far less than the week that is taken off here.
		for weeks := max(1, int(after.Sub(first.End)/week)-1); ; weeks++ {
			w := Window{weeksLater(first.Start, weeks), weeksLater(first.End, weeks)}
			if !w.End.After(w.Start) {
				// The clocks have skipped all of it.
				w.End = w.Start.Add(first.End.Sub(first.Start))
			}
			if w.End.After(after) && !yield(w) {
				return
			}
		}
	}
}

// Next returns the first of Windows, or false if there is none.
func (r *Reservation) Next(after time.Time) (Window, bool) {
	for w := range r.Windows(after) {
		return w, true
	}
	return Window{}, false
}

func weeksLater(at time.Time, weeks int) time.Time {
	return OnClocksOf(at.Location(), clockReading(at).AddDate(0, 0, 7*weeks))
}

// clockReading returns what the clocks of a moment's zone show, as if that were UTC.
func clockReading(at time.Time) time.Time {
	_, offset := at.Zone()
	return at.UTC().Add(time.Duration(offset) * time.Second)
}

// OnClocksOf returns when the clocks of a zone show what those of UTC show at some moment. Of a time that comes twice
// it is the first. One that the clocks skip is moved on by as much as they skip. time.Date promises neither.
func OnClocksOf(zone *time.Location, reading time.Time) time.Time {
	byOffsetAt := func(shift time.Duration) time.Time {
		_, offset := reading.Add(shift).In(zone).Zone()
		return reading.Add(-time.Duration(offset) * time.Second).In(zone)
	}
	before, after := byOffsetAt(-24*time.Hour), byOffsetAt(24*time.Hour)
	if !clockReading(before).Equal(reading) && clockReading(after).Equal(reading) {
		return after
	}
	return before
}

// String is such as "from 2027-03-01 08:00 to 10:00 CET".
func (w Window) String() string {
	clock := "15:04"
	if w.Start.Second() != 0 || w.End.Second() != 0 {
		clock = time.TimeOnly
	}
	from, to := time.DateOnly+" "+clock, clock+" MST"
	if w.Start.Format(time.DateOnly) != w.End.Format(time.DateOnly) {
		to = time.DateOnly + " " + to
	}
	if w.Start.Format("MST") != w.End.Format("MST") {
		from += " MST"
	}
	return "from " + w.Start.Format(from) + " to " + w.End.Format(to)
}

// firstOverlap returns the first window of b, after a moment, that overlaps one of a. Two weekly reservations are
// compared for over a year, since those of different zones may meet only while one has changed its clocks.
func firstOverlap(a, b *Reservation, after time.Time) (Window, bool) {
	after = latest(after, latest(a.Start, b.Start))
	horizon := after.Add(54 * week)
	next, stop := iter.Pull(a.Windows(after))
	defer stop()
	own, more := next()
	for other := range b.Windows(after) {
		for more && !own.End.After(other.Start) {
			own, more = next()
		}
		if !more || other.Start.After(horizon) {
			break
		}
		if own.Start.Before(other.End) {
			return other, true
		}
	}
	return Window{}, false
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
