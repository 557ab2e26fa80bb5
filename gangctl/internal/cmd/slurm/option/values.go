package option

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/slurmjob"
	"caravan/gangctl/internal/slurmjob/hostlist"
)

// maxCount keeps products of counts within an int.
const maxCount = 1_000_000

func text(target *string) func(string) error {
	return cli.Into(target, func(text string) (string, error) { return text, nil })
}

func on(target *bool) func(string) error {
	return cli.Into(target, func(string) (bool, error) { return true, nil })
}

func between(text string, least, most int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("write a whole number from %d to %d", least, most)
	}
	return n, nil
}

func positive(text string) (int, error) { return between(text, 1, maxCount) }

func nonNegative(text string) (int, error) { return between(text, 0, maxCount) }

func secondsOr(usual int) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		if text == "" {
			text = strconv.Itoa(usual)
		}
		seconds, err := nonNegative(text)
		return time.Duration(seconds) * time.Second, err
	}
}

func parseSwitch(text string) (bool, error) {
	if text == "" {
		return true, nil
	}
	n, err := nonNegative(text)
	return n > 0, err
}

func parseNice(text string) (int, error) {
	const usual, most = 100, 2147483645
	if text == "" {
		return usual, nil
	}
	return between(text, -most, most)
}

func parseJobID(text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 1 {
		return 0, errors.New("write a job's number")
	}
	return id, nil
}

func parseOpenMode(text string) (string, error) {
	for _, mode := range []string{"append", "truncate"} {
		if text != "" && strings.HasPrefix(mode, strings.ToLower(text)) {
			return mode, nil
		}
	}
	return "", errors.New("write append or truncate")
}

func (o *Options) readNodes(text string) (err error) {
	least, most, isRange := strings.Cut(text, "-")
	if o.Nodes, err = positive(least); err != nil || !isRange {
		o.MaxNodes = o.Nodes
		return err
	}
	o.MaxNodes, err = between(most, o.Nodes, maxCount)
	return err
}

// parseHosts reads a host list. As in Slurm, one with a slash is the path of a file that has the list.
func parseHosts(text string) ([]string, error) {
	if strings.Contains(text, "/") {
		return readHostFile(text)
	}
	return hostlist.Expand(text)
}

func readHostFile(path string) ([]string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return hostlist.Expand(regexp.MustCompile(`#.*|^\x{feff}`).ReplaceAllString(string(content), ""))
}

func (o *Options) readNodeFile(path string) (err error) {
	o.Origins["nodelist"] = o.Origins["nodefile"]
	o.NodeList, err = readHostFile(path)
	return err
}

func (o *Options) readExclusive(text string) error {
	if !slices.Contains([]string{"", "exclusive", "user", "mcs", "topo"}, strings.ToLower(text)) {
		return errors.New("give it no value, or user")
	}
	o.Exclusive = true
	return nil
}

var memoryOptions = []string{"mem", "mem-per-cpu", "mem-per-gpu"}

// readMemory reads one of the ways to ask for memory, which overrides the others of a source with less precedence.
func (o *Options) readMemory(name string, target *int) func(string) error {
	return func(text string) (err error) {
		for i, field := range []*int{&o.MemoryMiB, &o.MemoryPerCPUMiB, &o.MemoryPerGPUMiB} {
			if other := memoryOptions[i]; o.Origins[other].Source < o.Origins[name].Source {
				delete(o.Origins, other)
				*field = 0
			}
		}
		*target, err = slurmjob.ParseMemory(text)
		return err
	}
}

func (o *Options) checkMemory() error {
	given := slices.DeleteFunc(slices.Clone(memoryOptions), func(name string) bool { return !o.Has(name) })
	if len(given) > 1 {
		return o.Errorf(given[1], "--mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive, and %s is given too", o.Origins[given[0]].describe(given[0]))
	}
	return nil
}

var warningForm = regexp.MustCompile(`^(?:([BbRr]{1,2}):)?(\w+)(?:@(\d{1,5}))?$`)

func parseWarning(text string) (*slurmjob.Warning, error) {
	const usualSeconds = 60
	match := warningForm.FindStringSubmatch(text)
	if match == nil {
		return nil, errors.New("write a signal and the seconds before the time limit, as in USR1@90 or B:USR1@90")
	}
	if strings.ContainsAny(match[1], "Rr") {
		return nil, errors.New("the prefix R: is not supported, since a job is given no warning of a reservation")
	}
	signal, err := slurmjob.ParseSignal(match[2])
	warning := &slurmjob.Warning{Signal: unix.SignalName(signal), SecondsBefore: usualSeconds, BatchOnly: match[1] != ""}
	if match[3] != "" {
		warning.SecondsBefore, _ = strconv.Atoi(match[3]) // The pattern allows only digits.
	}
	return warning, err
}

func (o *Options) readMailTypes(text string) error {
	known := strings.Fields("NONE BEGIN END FAIL REQUEUE ALL INVALID_DEPEND STAGE_OUT TIME_LIMIT TIME_LIMIT_90 TIME_LIMIT_80 TIME_LIMIT_50 ARRAY_TASKS")
	for kind := range strings.SplitSeq(strings.ToUpper(text), ",") {
		switch {
		case !slices.Contains(known, kind):
			return fmt.Errorf("%.40q is not one of %s", kind, strings.Join(known, ", "))
		case kind == "NONE":
			o.MailTypes = nil
		case !slices.Contains(o.MailTypes, kind):
			o.MailTypes = append(o.MailTypes, kind)
		}
	}
	return nil
}

// Array is the value of --array.
type Array struct {
	// Indexes are in ascending order. Step is that of a single range, and otherwise 1.
	Indexes []int
	Step    int
	// MaxParallel is the number after %, or 0.
	MaxParallel int
}

func parseArray(text string) (_ *Array, err error) {
	array := &Array{Step: 1}
	list, limit, limited := strings.Cut(text, "%")
	if limited {
		if array.MaxParallel, err = nonNegative(limit); err != nil {
			return nil, fmt.Errorf("after %%, %w", err)
		}
	}
	// Slurm takes an index that is there twice for one, so each item is read by itself.
	for item := range strings.SplitSeq(strings.Trim(list, "[]"), ",") {
		indexes, err := jobspec.ParseIndexes(item)
		if err != nil {
			return nil, err
		}
		if array.Indexes = append(array.Indexes, indexes...); len(array.Indexes) > jobspec.MaxIndependent {
			return nil, fmt.Errorf("give at most %d indexes", jobspec.MaxIndependent)
		}
		if len(indexes) > 1 && !strings.Contains(list, ",") {
			array.Step = indexes[1] - indexes[0]
		}
	}
	slices.Sort(array.Indexes)
	array.Indexes = slices.Compact(array.Indexes)
	return array, nil
}
