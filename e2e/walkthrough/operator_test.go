package walkthrough_test

import (
	"net"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestOperatorWalkthrough(t *testing.T) {
	t.Parallel()
	harness.TakeSlot(t)
	home := harness.TempDir(t)
	reader{
		dir: home,
		// no_proxy keeps curl on loopback where the machine has an HTTP proxy.
		env:     []string{"LC_ALL=C", "no_proxy=*"},
		replace: []string{"/tmp/caravan", filepath.Join(home, "caravan"), "127.0.0.1:4656", freeAddress(t)},
	}.follow(t, "docs/operator-walkthrough.md")
}

// freeAddress returns a host and port for the controller. The host is a loopback address that no local cluster
// and no outgoing connection uses, so the port stays free until the controller has started.
func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.46.56:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
}
