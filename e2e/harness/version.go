package harness

import (
	"strings"

	"github.com/hashicorp/go-version"
	"github.com/stretchr/testify/require"
)

// NomadBefore reports whether the cluster's Nomad is older than a version such as "1.11.1".
func (c *Cluster) NomadBefore(number string) bool {
	c.t.Helper()
	// The output starts as in "Nomad v1.11.3".
	have, err := version.NewVersion(strings.Fields(c.Nomad("version"))[1])
	require.NoError(c.t, err)
	return have.LessThan(version.Must(version.NewVersion(number)))
}
