package submit

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/member/step"
	"caravan/internal/timespan"
)

// The errors here follow the flag's name and its value, so they give only the fix.

func parseAndAppend[T any](target *[]T, read func(string) (T, error)) func(string) error {
	return func(text string) error {
		value, err := read(text)
		*target = append(*target, value)
		return err
	}
}

func parseList(target *[]string) func(string) error {
	return func(text string) error {
		for item := range strings.SplitSeq(text, ",") {
			if err := parseAndAppend(target, parseLabel)(strings.TrimSpace(item)); err != nil {
				return err
			}
		}
		return nil
	}
}

func nonEmpty(text string) (string, error) {
	if strings.TrimSpace(text) == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

// parseLabel reads a name that a jobspec can hold as it is.
func parseLabel(text string) (string, error) {
	const longest = 512
	if len(text) > longest || !isLiteral(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return "", fmt.Errorf("write at most %d bytes of UTF-8 in normal form C, without control characters, ${ or %%{", longest)
	}
	return nonEmpty(text)
}

// parseUser reads a Unix user's name or number.
func parseUser(text string) (string, error) {
	if strings.ContainsAny(text, " /") || strings.HasPrefix(text, "-") {
		return "", errors.New("write the name or the number of a Unix user")
	}
	return parseLabel(text)
}

func oneOf(choices ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if !slices.Contains(choices, text) {
			return "", fmt.Errorf("write one of %s", strings.Join(choices, ", "))
		}
		return text, nil
	}
}

// setGPUs reads -gpus. "all" counts as one GPU until resolveSize has learned about the nodes.
func (o *options) setGPUs(text string) (err error) {
	o.allGPUs = text == "all"
	if o.allGPUs {
		text = "1"
	}
	o.milli, err = step.ParseMilli(text)
	return err
}

// setArray reads -array, of which a second one adds to the first.
func (o *options) setArray(text string) (err error) {
	if o.array != "" {
		text = o.array + "," + text
	}
	o.array = strings.Join(strings.Fields(text), "")
	o.indexes, err = jobspec.ParseIndexes(text)
	return err
}

func atLeast(least int) func(string) (int, error) { return between(least, math.MaxInt32) }

func between(least, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		switch {
		case err == nil && least <= n && n <= most:
			return n, nil
		case most == math.MaxInt32 && n <= most:
			return 0, fmt.Errorf("write a whole number of %d or more", least)
		}
		return 0, fmt.Errorf("write a whole number from %d to %d", least, most)
	}
}

// parseSize reads a size and returns it in MiB. K, M, G and T are powers of two, as they are for Slurm
// and Docker.
func parseSize(text string) (int, error) {
	const mebibyte, most = 1 << 20, 1 << 50
	_, notBare := strconv.ParseFloat(text, 64)
	if strings.ContainsAny(text[max(0, len(text)-1):], "KMGTkmgt") {
		text += "iB"
	}
	bytes, err := humanize.ParseBytes(text)
	if err != nil || notBare == nil || strings.Contains(text, ",") || bytes < mebibyte || bytes > most {
		return 0, errors.New("write a size with its unit, such as 512MiB or 16GiB")
	}
	return int((bytes + mebibyte - 1) / mebibyte), nil
}

func parseMemory(text string) (int, error) {
	const leastMiB = 32
	if _, err := strconv.Atoi(text); err == nil {
		text += "MiB"
	}
	mebibytes, err := parseSize(text)
	if err == nil && mebibytes < leastMiB {
		err = fmt.Errorf("write %dMiB or more; a bare number is MiB", leastMiB)
	}
	return mebibytes, err
}

func duration(text string) (string, error) {
	if _, err := timespan.Positive(text); err != nil || !isLiteral(text) {
		return "", timespan.ErrSyntax
	}
	return text, nil
}

// parseKillSignal takes a name in any case, with or without SIG.
func parseKillSignal(text string) (string, error) {
	return oneOf("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU", "SIGABRT", "SIGKILL")(
		"SIG" + strings.TrimPrefix(strings.ToUpper(text), "SIG"))
}

var variableName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)

func (o *options) addVariable(text string) error {
	name, value, found := strings.Cut(text, "=")
	if !variableName.MatchString(name) {
		return errors.New("a name has letters, digits and _, and doesn't start with a digit")
	}
	if !found {
		value, found = os.LookupEnv(name)
		if !found {
			return errors.New("it isn't set here: write NAME=VALUE")
		}
	}
	o.env[name] = value
	return nil
}

// volume is a host volume, and where the task has it.
type volume struct {
	source, path string
	readOnly     bool
}

func parseVolume(text string) (volume, error) {
	text, readOnly := strings.CutSuffix(text, ":ro")
	if !readOnly {
		text = strings.TrimSuffix(text, ":rw")
	}
	source, at, _ := strings.Cut(text, ":")
	if source == "" || strings.Contains(source, "/") || !path.IsAbs(at) || strings.Contains(at, ":") {
		return volume{}, errors.New("write the name of a Nomad host volume and an absolute path, as in datasets:/data:ro")
	}
	_, err := parseLabel(text)
	return volume{source: source, path: path.Clean(at), readOnly: readOnly}, err
}

func parseUnveil(text string) (string, error) {
	if mode, at, _ := strings.Cut(text, ":"); mode == "" || strings.Trim(mode, "rwcx") != "" || !path.IsAbs(at) {
		return "", errors.New("write letters of rwcx and an absolute path, as in rx:/opt/conda")
	}
	return parseLabel(text)
}
