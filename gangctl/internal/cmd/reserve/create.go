package reserve

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/cmd/format"
	"caravan/gangctl/internal/report"
	"caravan/internal/reserve"
	"caravan/internal/timespan"
)

// createFlags is a reservation as it is typed. Its times are read last, when the zone is known.
type createFlags struct {
	report.NewReservation
	start, end string
}

func createCommand() cli.Command {
	return cli.Command{
		Name: "create", Args: "NAME", Summary: "Make a reservation.",
		Help: "It needs an operator's token. Say what is booked, for whom, and when:\n\n" +
			"  gangctl reserve create firmware -nodes gpu-1,gpu-2 -maintenance -start 2027-03-01T08:00 -duration 2h -at-start requeue\n" +
			"  gangctl reserve create course -gpus 8 -queue teaching -start 'tue 14:00' -duration 3h -weekly -drain 1d\n\n" +
			"Until it starts, others' jobs get the room only if their walltimes end in time.",
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection, asJSON := connect.ControllerFlags(flags), flags.Bool("json", false, "print the reservation as JSON")
			f := declareCreateFlags(flags)
			return func(ctx context.Context, std cli.Streams, args []string) error {
				wanted, err := f.request(args, time.Now(), localZone())
				if err != nil {
					return err
				}
				client, err := connection.Connect(std.Err)
				if err != nil {
					return err
				}
				made, err := client.Reserve(ctx, wanted)
				if err != nil {
					return err
				}
				for _, note := range notesOn(made) {
					cli.LinePrinter(std.Err)(note)
				}
				return format.Print(std.Out, *asJSON, made, func(w io.Writer, r report.Reservation) error { return show(w, []report.Reservation{r}) })
			}
		},
	}
}

func declareCreateFlags(flags *flag.FlagSet) *createFlags {
	f := &createFlags{}
	flags.Func("nodes", "`names` of whole nodes, with commas between, or all; with -gpus, the nodes to take those from", appendNames(&f.Nodes))
	flags.Func("gpus", "`number` of whole GPUs", func(text string) (err error) {
		if f.GPUs, err = strconv.Atoi(text); err != nil {
			return errors.New("only whole GPUs can be reserved: write a number such as 2")
		}
		return nil
	})
	flags.StringVar(&f.GPUModel, "gpu-model", "", "`model` of those GPUs, such as A100")
	flags.StringVar(&f.Queue, "queue", "", "it is for the jobs in or below this `queue`")
	flags.Func("users", "it is for the jobs of these `users`, with commas between", appendNames(&f.Users))
	flags.BoolVar(&f.Maintenance, "maintenance", false, "it is for no job")
	flags.StringVar(&f.start, "start", "now", "`time`, such as 2027-03-01T08:00, 'tue 14:00', 22:00 or +2h")
	flags.StringVar(&f.end, "end", "", "`time`, written as for -start; a weekday or a time of day is the first after the start")
	flags.Func("duration", "`length`, such as 90m or 2d, in place of -end", func(text string) (err error) {
		f.Duration, err = timespan.Positive(text)
		return err
	})
	flags.BoolVar(&f.Weekly, "weekly", false, "repeat it every week, at the same times on the clock")
	flags.StringVar(&f.Zone, "zone", "", "time `zone`, such as Europe/Berlin (default this machine's)")
	flags.StringVar(&f.AtStart, "at-start", reserve.Leave, "`leave|requeue|stop` the jobs of others that still run in it")
	flags.Func("drain", "keep jobs without a walltime off only from this `length` of time before each start (default always)", func(text string) error {
		drain, err := timespan.Parse(text)
		f.Drain = &drain
		return err
	})
	return f
}

func appendNames(names *[]string) func(string) error {
	return func(text string) error {
		for name := range strings.SplitSeq(text, ",") {
			if name = strings.TrimSpace(name); name == "" {
				return errors.New("write names with commas between them")
			}
			*names = append(*names, name)
		}
		return nil
	}
}

// request takes the name of this machine's zone, or "" if that isn't known.
func (f *createFlags) request(args []string, now time.Time, ownZone string) (report.NewReservation, error) {
	wanted := f.NewReservation
	switch {
	case len(args) != 1:
		return wanted, errors.New("give the reservation one name, as in: gangctl reserve create firmware -nodes all -maintenance -duration 2h")
	case (f.end == "") == (f.Duration == 0):
		return wanted, errors.New("give either -end or -duration")
	case f.Zone == "" && ownZone == "" && f.Weekly:
		return wanted, errors.New("the name of this machine's time zone is unknown, and -weekly needs one: give -zone, such as Europe/Berlin")
	}
	wanted.Name = args[0]
	if slices.EqualFunc(f.Nodes, []string{"all"}, strings.EqualFold) {
		wanted.Nodes, wanted.AllNodes = nil, true
	}
	if wanted.Zone = cmp.Or(f.Zone, ownZone); wanted.Zone != "" {
		zone, err := reserve.LoadZone(wanted.Zone)
		if err != nil {
			return wanted, fmt.Errorf("-zone: %w", err)
		}
		now = now.In(zone)
	}
	now = now.Truncate(time.Second)
	start, err := cli.ParseComingTime(f.start, now, now)
	if err != nil {
		return wanted, fmt.Errorf("-start is %.80q: %w", f.start, err)
	}
	checked := wanted.Reservation
	checked.Start, checked.End = start, start.Add(f.Duration)
	if f.end != "" {
		if wanted.End, err = cli.ParseComingTime(f.end, now, start); err != nil {
			return wanted, fmt.Errorf("-end is %.80q: %w", f.end, err)
		}
		checked.End = wanted.End
	}
	// The controller's clock says when now is.
	if f.start != "now" {
		wanted.Start = start
	}
	return wanted, checked.Validate()
}

// notesOn returns what may surprise the operator about a new reservation.
func notesOn(r report.Reservation) (notes []string) {
	if r.InTheWay > 0 {
		fate := map[string]string{reserve.Leave: "left to run", reserve.Requeue: "requeued", reserve.Stop: "stopped"}[r.AtStart]
		note := fmt.Sprintf("%s in the way, to be %s at its start", report.Count(r.InTheWay, "running job is", "running jobs are"), fate)
		if len(r.JobsInTheWay) > 0 {
			note += ": " + firstFew(r.JobsInTheWay)
		}
		notes = append(notes, note)
	}
	if r.Drain == nil && (r.Weekly || !r.Active) {
		notes = append(notes, "From now on, other jobs start here only if their walltime ends before the reservation begins. "+
			"With -drain 1h, jobs without a walltime could start until an hour before it.")
	}
	return notes
}
