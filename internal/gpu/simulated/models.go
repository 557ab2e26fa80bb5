package simulated

import (
	"slices"
	"strings"
	"unicode"
)

// model has the figures of a kind of GPU. They are plausible, and not measured.
type model struct {
	computeCapability string
	powerLimitW       int64
	coreClockMHz      int64
	memoryClockMHz    int64
	pciBandwidthMBps  int64
	bar1MiB           int64
}

// The bandwidths of 16 lanes, in MB/s.
const (
	pcie3 = 15760
	pcie4 = 31504
	pcie5 = 63008
)

var models = map[string]model{
	"V100":  {"7.0", 300, 1530, 877, pcie3, 32768},
	"T4":    {"7.5", 70, 1590, 5001, pcie3, 256},
	"A100":  {"8.0", 400, 1410, 1593, pcie4, 131072},
	"A30":   {"8.0", 165, 1440, 1215, pcie4, 32768},
	"A10":   {"8.6", 150, 1695, 6251, pcie4, 32768},
	"A10G":  {"8.6", 300, 1710, 6251, pcie4, 32768},
	"A40":   {"8.6", 300, 1740, 7251, pcie4, 65536},
	"A6000": {"8.6", 300, 2100, 8001, pcie4, 256},
	"3090":  {"8.6", 350, 2100, 9751, pcie4, 256},
	"L4":    {"8.9", 72, 2040, 6251, pcie4, 32768},
	"L40":   {"8.9", 300, 2490, 9001, pcie4, 65536},
	"L40S":  {"8.9", 350, 2520, 9001, pcie4, 65536},
	"4090":  {"8.9", 450, 3105, 10501, pcie4, 32768},
	"H100":  {"9.0", 700, 1980, 2619, pcie5, 131072},
	"H200":  {"9.0", 700, 1980, 3201, pcie5, 262144},
	"GH200": {"9.0", 900, 1980, 2619, pcie5, 131072},
	"B200":  {"10.0", 1000, 1965, 3996, pcie5, 262144},
	"GB200": {"10.0", 1200, 2062, 3996, pcie5, 262144},
	"5090":  {"12.0", 575, 3090, 14001, pcie5, 32768},
}

// modelNamed finds a known word in a name such as "NVIDIA A100-SXM4-80GB". Any other name is an H100.
func modelNamed(name string) model {
	words := strings.FieldsFunc(strings.ToUpper(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	if i := slices.IndexFunc(words, func(word string) bool { return models[word] != model{} }); i >= 0 {
		return models[words[i]]
	}
	return models["H100"]
}
