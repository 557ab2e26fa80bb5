package jobspec

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
)

// serverFields returns the fields of a job that Nomad sets, and no jobspec does.
func serverFields() []string {
	return []string{
		"Status", "StatusDescription", "Stable", "Stop", "Version", "VersionTag", "SubmitTime",
		"CreateIndex", "ModifyIndex", "JobModifyIndex", "NomadTokenID",
	}
}

// fingerprint returns a hash that is equal for two submissions of the same jobspec. It ignores what Nomad sets
// by itself, and empty fields, such as those that a newer Nomad adds. Records store it, so it must never
// change for a given job.
func fingerprint(raw []byte) string {
	job, err := decodeJob(raw)
	if err != nil {
		return ""
	}
	for _, key := range serverFields() {
		delete(job, key)
	}
	for _, group := range objects(job["TaskGroups"]) {
		policies := objects([]any{group["Scaling"]})
		for _, task := range objects(group["Tasks"]) {
			policies = append(policies, objects(task["ScalingPolicies"])...)
		}
		for _, policy := range policies {
			// Stopping a job turns its policies off.
			for _, key := range []string{"ID", "CreateIndex", "ModifyIndex", "Enabled"} {
				delete(policy, key)
			}
		}
	}
	dropRepeatedConstraints(job)
	dropEmpty(job)
	canonical, _ := json.Marshal(job) // It was decoded from JSON.
	sum := sha256.Sum256(canonical)
	return hex.EncodeToString(sum[:12])
}

// dropRepeatedConstraints removes the copies of a constraint that Nomad adds again at every registration, as
// it does for a group with workload identities.
func dropRepeatedConstraints(job object) {
	for _, group := range objects(job["TaskGroups"]) {
		for _, owner := range append(objects(group["Tasks"]), group) {
			if constraints := list(owner["Constraints"]); len(constraints) > 1 {
				seen := map[string]bool{}
				owner["Constraints"] = slices.DeleteFunc(constraints, func(c any) bool {
					text := fmt.Sprintf("%q", c)
					repeated := seen[text]
					seen[text] = true
					return repeated
				})
			}
		}
	}
}

// dropEmpty removes the fields that hold nothing, and reports whether value itself is empty.
// In the user's own maps an empty value means something, and stays.
func dropEmpty(value any) bool {
	switch v := value.(type) {
	case object:
		for key, field := range v {
			own, isMap := field.(object)
			if isMap && len(own) > 0 && slices.Contains([]string{"Env", "Meta", "Config"}, key) {
				continue
			}
			if dropEmpty(field) {
				delete(v, key)
			}
		}
		return len(v) == 0
	case []any:
		for _, item := range v {
			dropEmpty(item)
		}
		return len(v) == 0
	}
	return value == nil || value == "" || value == false || value == json.Number("0")
}
