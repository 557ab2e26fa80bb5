package doctor

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/report"
)

// The levels. Only an error fails the command.
const (
	levelOK      = "ok"
	levelNote    = "note"
	levelWarning = "warning"
	levelError   = "error"
)

type finding struct {
	Level   string   `json:"level"`
	Check   string   `json:"check"`
	Message string   `json:"message"`
	Fix     string   `json:"fix,omitempty"`
	Nodes   []string `json:"nodes,omitempty"`
}

type findings struct{ list []*finding }

// add records a finding. One that holds for several nodes is kept once, with all of their names.
func (f *findings) add(level, check, message, fix string, nodes ...string) {
	i := slices.IndexFunc(f.list, func(o *finding) bool { return o.Level == level && o.Message == message && o.Fix == fix })
	if i < 0 {
		i, f.list = len(f.list), append(f.list, &finding{Level: level, Check: check, Message: message, Fix: fix})
	}
	for _, node := range nodes {
		if !slices.Contains(f.list[i].Nodes, node) {
			f.list[i].Nodes = append(f.list[i].Nodes, node)
		}
	}
}

// passUnlessFound records that a check has passed, unless it already has a finding other than a note.
func (f *findings) passUnlessFound(check, format string, args ...any) {
	if !slices.ContainsFunc(f.list, func(o *finding) bool { return o.Check == check && o.Level != levelNote }) {
		f.add(levelOK, check, fmt.Sprintf(format, args...), "")
	}
}

func (f *findings) count(level string) int {
	n := 0
	for _, o := range f.list {
		if o.Level == level {
			n++
		}
	}
	return n
}

func (f *findings) write(w io.Writer, asJSON bool) error {
	if asJSON {
		return cli.PrintJSON(w, f.list)
	}
	var text strings.Builder
	line := func(level, check, rest string) {
		fmt.Fprintf(&text, "%-8s %-11s %s\n", level, check, report.Printable(rest))
	}
	for _, o := range f.list {
		line(o.Level, o.Check, o.Message)
		if len(o.Nodes) > 0 {
			line("", "", "On: "+joinFirstFew(o.Nodes))
		}
		if o.Fix != "" {
			line("", "", "Fix: "+o.Fix)
		}
	}
	_, err := fmt.Fprintf(w, "%s\nErrors: %d. Warnings: %d.\n", text.String(), f.count(levelError), f.count(levelWarning))
	return err
}

func joinFirstFew(names []string) string {
	const most = 8
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
