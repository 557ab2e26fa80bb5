package report

import "fmt"

// Count puts a number before the words that fit it, as in Count(n, "entry waits", "entries wait").
func Count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}
