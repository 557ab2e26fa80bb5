// Package daily_test drives the commands of daily work as several users of one cluster.
package daily_test

import (
	"strings"

	"caravan/e2e/harness"
)

// submit returns the new job's ID.
func submit(c *harness.Cluster, args ...string) string {
	c.T().Helper()
	return strings.TrimSpace(c.Gangctl(append([]string{"submit"}, args...)...))
}
