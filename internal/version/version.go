// Package version is the one source of Caravan's version.
package version

// Number is the version of all three programs. The makefile reads it from this line.
const Number = "0.2.0"
