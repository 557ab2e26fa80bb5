package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// longestLine is in characters. The whole of a failure goes to a file.
const longestLine = 400

// fact is a line of the report's head.
type fact struct{ name, value string }

// report is what a user sends us. It must never hold a token.
type report struct {
	w io.Writer
	// caveat says why the run proves less than it seems to, or is empty.
	caveat                  string
	passed, skipped, failed int
	failures                strings.Builder
}

func (r *report) printFacts(facts []fact) {
	fmt.Fprintln(r.w, "Caravan's checks on real hardware")
	r.printCaveat()
	fmt.Fprintln(r.w)
	for _, f := range facts {
		fmt.Fprintf(r.w, "%-10s %s\n", f.name, oneLine(f.value))
	}
	fmt.Fprintln(r.w)
}

func (r *report) printCaveat() {
	if r.caveat != "" {
		fmt.Fprintln(r.w, r.caveat)
	}
}

func (r *report) add(name, detail string, err error) {
	verdict := "PASS"
	switch {
	case err == nil:
		r.passed++
	case errors.As(err, new(skipped)):
		r.skipped++
		verdict, detail = "SKIP", err.Error()
	default:
		r.failed++
		verdict, detail = "FAIL", err.Error()
		fmt.Fprintf(&r.failures, "%s: %v\n\n", name, err)
	}
	fmt.Fprintf(r.w, "%s  %-19s  %s\n", verdict, name, oneLine(detail))
}

// conclude reports whether the run was a success. One that checked nothing is not.
func (r *report) conclude(interrupted bool) bool {
	fmt.Fprintf(r.w, "\n%d passed, %d failed, %d skipped\n", r.passed, r.failed, r.skipped)
	r.printCaveat()
	return r.failed == 0 && r.passed > 0 && !interrupted
}

func (r *report) saveFailures(dir string) error {
	return os.WriteFile(filepath.Join(dir, "failures.txt"), []byte(r.failures.String()), 0o644)
}

func oneLine(text string) string {
	line := []rune(strings.Join(strings.Fields(text), " "))
	if len(line) > longestLine {
		return string(line[:longestLine]) + "..."
	}
	return string(line)
}
