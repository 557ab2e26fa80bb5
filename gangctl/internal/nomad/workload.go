package nomad

import (
	"encoding/base64"
	"encoding/json"
	"regexp"

	"caravan/gangctl/internal/jobspec"
)

// WorkloadCheck is an endpoint that Nomad lets every live workload read in its own namespace, without a policy. It
// refuses an identity that it hasn't signed, and one whose allocation has ended.
const WorkloadCheck = "/v1/service/caravan-rights-check"

// compactJWT allows no other form of a token, since Nomad could find other claims in that than we do.
var compactJWT = regexp.MustCompile(`^[\w-]+\.([\w-]+)\.[\w-]+$`)

// Workload is what a workload identity says of itself.
type Workload struct {
	Job     jobspec.Key
	AllocID string
}

// ClaimedWorkload reads a token as a workload identity. It does not verify it.
func ClaimedWorkload(token string) (claimed Workload, isWorkload bool) {
	match := compactJWT.FindStringSubmatch(token)
	if match == nil {
		return claimed, false
	}
	var claims struct {
		Namespace string `json:"nomad_namespace"`
		Job       string `json:"nomad_job_id"`
		Alloc     string `json:"nomad_allocation_id"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(match[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return claimed, false
	}
	claimed = Workload{Job: jobspec.Key{Namespace: claims.Namespace, ID: claims.Job}, AllocID: claims.Alloc}
	return claimed, claims.Namespace != "" && claims.Job != "" && claims.Alloc != ""
}
