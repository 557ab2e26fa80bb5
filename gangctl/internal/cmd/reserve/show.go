package reserve

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/format"
	"caravan/gangctl/internal/report"
	"caravan/internal/reserve"
)

func show(w io.Writer, list []report.Reservation) error {
	if len(list) == 0 {
		_, err := fmt.Fprintln(w, "No reservations.")
		return err
	}
	t := format.NewTable(w)
	t.Row("NAME", "STATE", "START", "END", "REPEATS", "FOR", "AT START", "DRAIN", "IN THE WAY", "BOOKS")
	for _, r := range list {
		state, repeats, drain := "upcoming", "", "always"
		if r.Active {
			state = "active"
		}
		if r.Weekly {
			repeats = "weekly in " + cmp.Or(r.Zone, "UTC")
		}
		if r.Drain != nil {
			drain = r.Drain.String()
		}
		t.Row(r.Name, state, inZone(r.NextStart, r.Zone), inZone(r.NextEnd, r.Zone), repeats, forWhom(r), r.AtStart, drain, r.InTheWay, booked(r))
	}
	if err := t.Flush(); err != nil {
		return err
	}
	for _, r := range list {
		for _, warning := range r.Warnings {
			cli.LinePrinter(w)("Warning: " + r.Name + ": " + warning)
		}
	}
	return nil
}

func inZone(at time.Time, name string) string {
	if zone, err := reserve.LoadZone(name); err == nil {
		at = at.In(zone)
	}
	return at.Format("Mon " + time.DateTime + " MST")
}

func forWhom(r report.Reservation) string {
	var parts []string
	if r.Maintenance {
		parts = append(parts, "maintenance")
	}
	if r.Queue != "" {
		parts = append(parts, "queue "+r.Queue)
	}
	if len(r.Users) > 0 {
		parts = append(parts, firstFew(r.Users))
	}
	return strings.Join(parts, "; ")
}

func booked(r report.Reservation) string {
	switch {
	case r.GPUs > 0:
		return report.Count(r.GPUs, "GPU", "GPUs") + " on " + firstFew(slices.Sorted(maps.Keys(r.Picked)))
	case r.AllNodes:
		return "all nodes"
	}
	return firstFew(r.Nodes)
}

// firstFew joins as many names as a line has room for. -json has all.
func firstFew(names []string) string {
	const most = 6
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
