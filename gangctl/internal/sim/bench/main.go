// Command bench measures the placement policies, and fails if a figure is worse than the recorded one.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"caravan/gangctl/internal/sim/trace"
)

// recordedSeeds is the number of seeds of which the recorded figures are the means.
const recordedSeeds = 10

type bench struct {
	ctx context.Context
	out io.Writer
	// data is the folder of the published trace, and gangctl the program whose speed is measured.
	data, gangctl string
	// figuresFile has the recorded figures. With record, a run writes it and compares nothing.
	figuresFile string
	record      bool
	seeds       int
	// nodes is the published cluster.
	nodes []trace.Node
}

// suite prints a table, and returns the figures in it.
type suite struct {
	name    string
	measure func() ([]figure, error)
}

func main() {
	b := &bench{ctx: context.Background(), out: os.Stdout}
	flag.StringVar(&b.data, "data", "", "`folder` of the openb_*.csv files")
	flag.StringVar(&b.gangctl, "gangctl", "bin/gangctl", "`program` whose speed is measured")
	flag.StringVar(&b.figuresFile, "figures", "gangctl/internal/sim/bench/figures.json", "`file` of the recorded figures")
	flag.BoolVar(&b.record, "record", false, "record this run's figures, in place of comparing them")
	flag.IntVar(&b.seeds, "seeds", recordedSeeds, "`number` of seeds; with any but the default, nothing is compared")
	suites := flag.String("suites", "speed,published,unseen,replay", "`names` of the suites to run")
	flag.Parse()
	if err := b.run(strings.Split(*suites, ",")); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(names []string) (err error) {
	if b.data == "" || b.seeds < 1 {
		return errors.New("name the folder of the openb_*.csv files (docs/placement.md says where to get them), and at least one seed")
	}
	if _, err := os.Stat(filepath.Join(b.data, "openb")); err == nil {
		b.data = filepath.Join(b.data, "openb")
	}
	if b.nodes, err = trace.ReadNodes(b.nodeFile()); err != nil {
		return err
	}
	known := map[string]func() ([]figure, error){"published": b.published, "unseen": b.unseen, "replay": b.replay, "speed": b.speed}
	var suites []suite
	for _, name := range names {
		if known[name] == nil {
			return fmt.Errorf("unknown suite %q", name)
		}
		suites = append(suites, suite{name, known[name]})
	}
	return b.runSuites(suites)
}

// runSuites measures each suite, and then either records its figures or compares them.
func (b *bench) runSuites(suites []suite) error {
	if b.record && b.seeds != recordedSeeds {
		return fmt.Errorf("figures are recorded with %d seeds, not %d", recordedSeeds, b.seeds)
	}
	recorded, err := readRecording(b.figuresFile)
	if err != nil {
		return err
	}
	failures := 0
	for _, s := range suites {
		measured, err := s.measure()
		switch {
		case err != nil:
			return err
		case b.record:
			recorded.replace(s.name, measured)
		case b.seeds != recordedSeeds:
			fmt.Fprintf(b.out, "\nNot compared: the recorded figures are those of %d seeds.\n", recordedSeeds)
		default:
			result := compare(measured, recorded[s.name])
			b.printComparison(result, len(measured))
			failures += len(result.failures)
		}
	}
	if b.record {
		return recorded.write(b.figuresFile)
	}
	if failures > 0 {
		return fmt.Errorf("figures that fall short of %s: %d; if that is intended, run again with -record", b.figuresFile, failures)
	}
	return nil
}

func (b *bench) printComparison(result comparison, figures int) {
	fmt.Fprintln(b.out)
	for _, line := range result.improvements {
		fmt.Fprintln(b.out, "better", line)
	}
	for _, line := range result.failures {
		fmt.Fprintln(b.out, "FAILED", line)
	}
	fmt.Fprintf(b.out, "%d figures compared with the recorded ones: %d better, %d failed\n", figures, len(result.improvements), len(result.failures))
}

func (b *bench) nodeFile() string { return filepath.Join(b.data, "openb_node_list_gpu_node.csv") }

func (b *bench) podFile(workload string) string {
	return filepath.Join(b.data, "openb_pod_list_"+workload+".csv")
}

// startTable prints a title, and returns a table whose cells end in tabs. The caller flushes it.
func (b *bench) startTable(title, header string) *tabwriter.Writer {
	fmt.Fprintf(b.out, "\n%s\n\n", title)
	table := tabwriter.NewWriter(b.out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, header)
	return table
}
