// Package seededtest makes a package's property tests repeat.
package seededtest

import (
	"flag"
	"strconv"
	"testing"
)

// Main is the TestMain of a package that uses rapid. Each property gets so many cases, the same in
// every run, unless flags such as -rapid.seed=0 say otherwise.
func Main(m *testing.M, cases int) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": strconv.Itoa(cases), "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}
