// Package hostlist reads and writes Slurm's lists of hosts, such as "gpu[01-04,07],login1".
package hostlist

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// MaxHosts is the most names that a list may stand for.
const MaxHosts = 100_000

// maxDigits keeps a host's number within an int.
const maxDigits = 18

var (
	// item is one entry of a list: text with any number of ranges in brackets.
	item      = regexp.MustCompile(`^(?:[^\[\],\s]|\[[^\[\]]*\])+`)
	hostRange = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\d{1,18})(?:-(\d{1,18}))?$`) })
)

// Expand returns the names of a list, in its order. Commas or spaces stand between its entries.
func Expand(list string) ([]string, error) {
	var hosts []string
	for rest := list; ; {
		if rest = strings.TrimLeft(rest, ", \t\n\f\r"); rest == "" {
			return hosts, nil
		}
		entry := item.FindString(rest)
		if entry == "" {
			return nil, fmt.Errorf("the host list %.80q has a bracket without its partner", list)
		}
		names, err := expandEntry(entry, MaxHosts-len(hosts))
		if err != nil {
			return nil, fmt.Errorf("the host list %.80q: %w", list, err)
		}
		hosts, rest = append(hosts, names...), rest[len(entry):]
	}
}

var errTooMany = fmt.Errorf("it has more than %d hosts", MaxHosts)

func expandEntry(entry string, most int) ([]string, error) {
	const longestName = 255
	names := []string{""}
	for entry != "" {
		text, rest, hasRanges := strings.Cut(entry, "[")
		numbers := []string{""}
		if hasRanges {
			var ranges string
			var err error
			ranges, rest, _ = strings.Cut(rest, "]")
			if numbers, err = expandRanges(ranges, most); err != nil {
				return nil, err
			}
		}
		if len(names)*len(numbers) > most {
			return nil, errTooMany
		}
		var longer []string
		for _, name := range names {
			for _, number := range numbers {
				if len(name)+len(text)+len(number) > longestName {
					return nil, fmt.Errorf("a name has more than %d characters", longestName)
				}
				longer = append(longer, name+text+number)
			}
		}
		names, entry = longer, rest
	}
	return names, nil
}

func expandRanges(ranges string, most int) (numbers []string, err error) {
	for text := range strings.SplitSeq(ranges, ",") {
		match := hostRange().FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf("%.40q is neither a number nor a range such as 1-4", text)
		}
		first, _ := strconv.Atoi(match[1]) // The pattern allows only digits.
		last := first
		if match[2] != "" {
			last, _ = strconv.Atoi(match[2])
		}
		if last < first {
			return nil, fmt.Errorf("the range %s runs backwards", text)
		}
		if len(numbers)+last-first >= most {
			return nil, errTooMany
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(match[1]), n))
		}
	}
	return numbers, nil
}

// Compress is the inverse of Expand. It keeps the order, and joins neighbours that differ only in a final number.
func Compress(hosts []string) string {
	var entries []string
	for len(hosts) > 0 {
		prefix, number := splitNumber(hosts[0])
		numbers := []string{number}
		for _, host := range hosts[1:] {
			nextPrefix, next := splitNumber(host)
			if number == "" || next == "" || nextPrefix != prefix {
				break
			}
			numbers = append(numbers, next)
		}
		if len(numbers) == 1 {
			entries = append(entries, hosts[0])
		} else {
			entries = append(entries, prefix+"["+joinRanges(numbers)+"]")
		}
		hosts = hosts[len(numbers):]
	}
	return strings.Join(entries, ",")
}

func splitNumber(host string) (prefix, number string) {
	prefix = strings.TrimRight(host, "0123456789")
	if len(host)-len(prefix) > maxDigits {
		return host, ""
	}
	return prefix, host[len(prefix):]
}

func joinRanges(numbers []string) string {
	var ranges []string
	for len(numbers) > 0 {
		first, _ := strconv.Atoi(numbers[0]) // It has only digits.
		run := 1
		for run < len(numbers) && numbers[run] == fmt.Sprintf("%0*d", len(numbers[0]), first+run) {
			run++
		}
		if run == 1 {
			ranges = append(ranges, numbers[0])
		} else {
			ranges = append(ranges, numbers[0]+"-"+numbers[run-1])
		}
		numbers = numbers[run:]
	}
	return strings.Join(ranges, ",")
}
