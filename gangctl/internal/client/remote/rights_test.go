package remote

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
)

func TestOnlyASureLackOfAllocExecCounts(t *testing.T) {
	const read, write = `{ policy = "read" }`, `{ policy = "write" }`
	for policies, lacks := range map[string]bool{
		`namespace "team-a" ` + write: false,
		`namespace "team-a" ` + read:  true,
		`namespace "team-b" ` + write: true,
		`node ` + write:               true,
		`namespace "team-a" ` + read + `|namespace "team-a" ` + write:                           false,
		`namespace "team-a" ` + read + `|namespace "*" ` + write:                                true,
		`namespace "team-*" ` + read + `|namespace "*" ` + write:                                true,
		`namespace "team-*" ` + write + `|namespace "*" ` + read:                                false,
		`namespace "t.am-a" ` + write:                                                           true,
		"namespace \"*\" {\n capabilities = [\"alloc-exec\"]\n variables {}\n}\nagent " + write: false,
		`{"namespace": {"team-a": {"capabilities": ["submit-job"]}}}`:                           true,
		`{"namespace": {"team-a": {"capabilities": ["alloc-exec"]}}}`:                           false,
		// Only the older HCL reads these.
		`namespace ` + read:                       false,
		`namespace = { "team-a" = ` + write + `}`: false,
		`"namespace" "team-a" ` + read:            false,
	} {
		rules := strings.Split(policies, "|")
		client := connect(t, func(w http.ResponseWriter, r *http.Request) {
			var answer any = api.ACLToken{Type: "client"}
			if number, err := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/v1/acl/policy/")); err == nil {
				answer = api.ACLPolicy{Rules: rules[number]}
			} else if r.URL.Path == "/v1/acl/policies" {
				answer = []api.ACLPolicyListStub{{Name: "0"}, {Name: "1"}}[:len(rules)]
			}
			_ = json.NewEncoder(w).Encode(answer)
		}, nil)
		assert.Equal(t, lacks, client.LacksAllocExec(t.Context(), "team-a"), policies)
	}
}
