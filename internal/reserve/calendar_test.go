package reserve

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func at(t *testing.T, text string) time.Time {
	moment, err := time.Parse("2006-01-02T15:04Z07:00", text)
	require.NoError(t, err)
	return moment
}

func TestAWeeklyReservationKeepsToTheClocksOfItsZone(t *testing.T) {
	for name, c := range map[string]struct{ zone, start, end, after, want string }{
		"its first time":   {"Europe/Berlin", "2027-03-23T14:00+01:00", "2027-03-23T17:00+01:00", "2020-01-01T00:00Z", "from 2027-03-23 14:00 to 17:00 CET"},
		"its present time": {"Europe/Berlin", "2027-03-23T14:00+01:00", "2027-03-23T17:00+01:00", "2027-03-30T16:59+02:00", "from 2027-03-30 14:00 to 17:00 CEST"},
		"just ended":       {"Europe/Berlin", "2027-03-23T14:00+01:00", "2027-03-23T17:00+01:00", "2027-03-30T17:00+02:00", "from 2027-04-06 14:00 to 17:00 CEST"},
		"years later":      {"Europe/Berlin", "2027-03-23T14:00+01:00", "2027-03-23T17:00+01:00", "2037-01-01T00:00Z", "from 2037-01-06 14:00 to 17:00 CET"},
		"across a change":  {"Europe/Berlin", "2027-03-20T22:00+01:00", "2027-03-21T06:00+01:00", "2027-03-25T00:00Z", "from 2027-03-27 22:00 CET to 2027-03-28 06:00 CEST"},
		"a skipped start":  {"America/New_York", "2027-03-07T02:30-05:00", "2027-03-07T05:00-05:00", "2027-03-10T00:00Z", "from 2027-03-14 03:30 to 05:00 EDT"},
		"all skipped":      {"Europe/Berlin", "2027-03-21T02:30+01:00", "2027-03-21T03:00+01:00", "2027-03-25T00:00Z", "from 2027-03-28 03:30 to 04:00 CEST"},
		"a time twice":     {"Europe/Berlin", "2027-10-24T02:30+02:00", "2027-10-24T04:00+02:00", "2027-10-27T00:00Z", "from 2027-10-31 02:30 CEST to 04:00 CET"},
		"no zone":          {"", "2027-03-23T14:00+01:00", "2027-03-23T17:00+01:00", "2027-03-25T00:00Z", "from 2027-03-30 13:00 to 16:00 UTC"},
	} {
		r := Reservation{Zone: c.zone, Start: at(t, c.start).UTC(), End: at(t, c.end).UTC(), Weekly: true}
		next, _ := r.Next(at(t, c.after))
		assert.Equal(t, c.want, next.String(), name)
	}
}

func TestWeeklyReservationsOfTwoZonesMeetWhenOneChangesItsClocks(t *testing.T) {
	berlin := Reservation{Zone: "Europe/Berlin", Start: at(t, "2027-01-05T14:00+01:00"), End: at(t, "2027-01-05T15:00+01:00"), Weekly: true}
	newYork := Reservation{Zone: "America/New_York", Start: at(t, "2027-01-05T09:00-05:00"), End: at(t, "2027-01-05T10:00-05:00"), Weekly: true}
	window, overlaps := firstOverlap(&berlin, &newYork, berlin.Start)
	require.True(t, overlaps)
	assert.Equal(t, "from 2027-03-16 09:00 to 10:00 EDT", window.String())

	newYork.Zone = berlin.Zone
	_, overlaps = firstOverlap(&berlin, &newYork, berlin.Start)
	assert.False(t, overlaps, "one starts as the other ends")
}
