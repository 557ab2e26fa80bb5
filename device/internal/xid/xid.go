// Package xid says what each of the errors that NVIDIA's driver reports means for a GPU. It follows
// the columns "immediate action" and "Xid 154 linkage" of NVIDIA's XID catalogue.
package xid

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// XIDs that are judged together with others.
const (
	DoubleBitECC = 48
	ContainedECC = 94
	// RecoveryChanged says only that the driver has a new recovery action, which may be "none".
	RecoveryChanged = 154
)

var (
	// restartApplication has the XIDs that end only the program that met them.
	restartApplication = []int{
		8, 11, 13, 25, 31, 32, 69, 80, // A program's bad commands, addresses or endless kernels.
		39, 40, 41, 70, 71, 72, 75, 76, 77, 85, 126, 127, 128, 129, 130, 131, 132, 133, 134, 135, // Copy engines.
		60, 68, 82, 83, 84, 86, 88, 89, 96, 97, 98, 99, 100, 101, 102, 103, 104, 105, 139, // Video and image engines.
		ContainedECC,
	}
	// noAction has the XIDs that need nothing, or that only follow from another, as 45 and 154 do.
	noAction = []int{
		14, 37, 38, 43, 44, 45, 63, 66, 67, 92, 93, 106, 107, 108, 121, 137, 141, 152, 153, RecoveryChanged, 157, 160, 161,
	}
	// notLinked has the XIDs that need an operator, and for which NVIDIA promises no recovery action.
	notLinked = []int{46, 54, 78, 119, 140, 151}
	// linkedSince has the first driver to set a recovery action for an XID, where that came late.
	linkedSince = map[int]int{109: 570, 143: 575}
)

// Harmless reports whether the XID by itself leaves the GPU fit for the next program. One that the
// catalogue lacks does not.
func Harmless(code int) bool {
	return slices.Contains(restartApplication, code) || slices.Contains(noAction, code)
}

// DriverJudges reports whether a driver that has recovery actions sets one for the XID if the GPU
// needs it, so that "none" can be believed. The version is a text such as "570.86.15".
func DriverJudges(code int, driverVersion string) bool {
	first, _, _ := strings.Cut(driverVersion, ".")
	major, _ := strconv.Atoi(first) // An unknown version counts as the oldest.
	return !slices.Contains(notLinked, code) && major >= linkedSince[code]
}

var meanings = map[int]string{
	13:  "exception in a program's kernel",
	31:  "a program used a bad address",
	43:  "a program was stopped after its error",
	45:  "a program was cleaned up",
	46:  "the GPU stopped processing",
	48:  "double-bit ECC error",
	54:  "a power cable is not connected",
	62:  "a microcontroller halted",
	63:  "a memory page or row was marked for retirement",
	64:  "a memory page or row could not be retired",
	74:  "NVLink error",
	79:  "the GPU has fallen off the bus",
	92:  "high rate of single-bit ECC errors",
	94:  "contained ECC error",
	95:  "uncontained ECC error",
	109: "a context switch timed out",
	119: "the GPU's system processor timed out",
	120: "error in the GPU's system processor",
	136: "an NVLink failed to train",
	140: "unrecovered ECC error",
	143: "the GPU failed to start",
	154: "the recovery action changed",
	158: "fatal timeout",
}

// Describe returns a text such as "XID 48 (double-bit ECC error)".
func Describe(code int) string {
	if meaning := meanings[code]; meaning != "" {
		return fmt.Sprintf("XID %d (%s)", code, meaning)
	}
	return fmt.Sprintf("XID %d", code)
}
