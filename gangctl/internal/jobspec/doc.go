package jobspec

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
)

// object is a job, or a part of one, as plain JSON values. Rewriting that, and not the API's
// structs, keeps the fields that this version of Caravan has never heard of.
type object = map[string]any

func decodeJSON(raw []byte, target any) error {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	return decoder.Decode(target)
}

func decodeJob(raw []byte) (object, error) {
	var job object
	if err := decodeJSON(raw, &job); err != nil {
		return nil, fmt.Errorf("read a job: %w", err)
	}
	if job == nil {
		job = object{}
	}
	return job, nil
}

// rewrite returns a job's JSON after change has had its way with it.
func rewrite(raw []byte, change func(job object) error) ([]byte, error) {
	job, err := decodeJob(raw)
	if err == nil {
		err = change(job)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(job)
}

// nextVersion is rewrite for a job that is to be registered again. A registration with a tag would
// tag the new version too, and Nomad never collects those.
func nextVersion(raw []byte, change func(job object) error) ([]byte, error) {
	return rewrite(raw, func(job object) error {
		job["VersionTag"] = nil
		return change(job)
	})
}

func list(value any) []any {
	items, _ := value.([]any)
	return items
}

func objects(value any) []object {
	var found []object
	for _, item := range list(value) {
		if o, ok := item.(object); ok {
			found = append(found, o)
		}
	}
	return found
}

func named(value any, name string) object {
	for _, o := range objects(value) {
		if o["Name"] == name {
			return o
		}
	}
	return nil
}

// serverFields are those of a job that no jobspec sets.
func serverFields() []string {
	return []string{
		"Status", "StatusDescription", "Stable", "Stop", "Version", "VersionTag", "SubmitTime",
		"CreateIndex", "ModifyIndex", "JobModifyIndex", "NomadTokenID",
	}
}

// fingerprint ignores what Nomad sets by itself, and fields that hold nothing, such as those
// that a newer Nomad adds.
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

// dropRepeatedConstraints is for those that Nomad adds again at every registration, as it does
// for a group with workload identities.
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
