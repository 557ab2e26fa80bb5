//go:build docker || podman

package containers

import (
	"github.com/stretchr/testify/assert"

	"caravan/e2e/harness"
)

// Each rank fetches the secret that rank 0 serves, and compares it with its own.
const rendezvousScript = `
if [ $RANK = 0 ]; then
  httpd -p $MASTER_PORT -h "$(dirname $GANG_SECRET_FILE)"
fi
until wget -q -O /tmp/secret http://$MASTER_ADDR:$MASTER_PORT/secret; do sleep 0.5; done
cmp /tmp/secret $GANG_SECRET_FILE && echo "met rank 0"`

// CheckRendezvous runs a gang of two members with two GPUs each, asserts that both reach rank 0 at
// its address, and returns them. The arguments choose the network.
func CheckRendezvous(r Rig, inGroup, inConfig string) []harness.Member {
	members := r.Launch(Job{
		Name: "gang", Members: 2, InGroup: inGroup, Main: Task{Milli: 2000, Script: rendezvousScript + Idle, InConfig: inConfig},
	})
	for _, member := range members {
		report := ParseReport(r.WaitStdout(member.AllocID, "main", "met rank 0\n"))
		assert.Equal(r.T(), NodeAddress, report["MASTER_ADDR"])
		r.CheckGPUs(member, report, 1000, 1000)
	}
	return members
}
