package jobspec

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/userproof"
)

// Whoever may submit to a namespace can register an admitted job again with another command, and forge its
// mark to hide that. So a group that runs as its owner has a seal: the controller's signature of everything that
// decides what its tasks do. A controller that finds the seal whole knows that it, or an earlier leader,
// admitted just that.

// sealMeta is the meta key under which a group has its seal.
const sealMeta = "caravan_seal"

// sealGroup must be the last edit of a group. name is what the group is registered as.
func (s *Spec) sealGroup(e editor, name string, plan Plan) {
	if plan.RunAs.User == "" || plan.RunAs.Fingerprint != s.Fingerprint {
		return
	}
	job, _ := decodeJob(s.Raw) // The caller has decoded it.
	e.child("Meta").set(sealMeta, plan.RunAs.Key.Sign(sealedContent(job, e.target, name)))
}

// IsSealed reports whether the job was admitted to run as its owner. It doesn't check the seal.
func (j *Job) IsSealed() bool {
	return j != nil && j.Form == Admitted && bytes.Contains(j.Raw, []byte(`"`+sealMeta+`"`))
}

// SealedTask is a task of a group whose seal is whole.
type SealedTask struct {
	User     string
	Poststop bool
}

// SealedTasks returns the tasks of a group by their names, if a key has sealed the group as it is now.
func SealedTasks(raw []byte, groupName string, key userproof.PublicKey) (map[string]SealedTask, error) {
	job, err := decodeJob(raw)
	if err != nil {
		return nil, err
	}
	group := objectNamed(job["TaskGroups"], groupName)
	seal, _ := objectAt(group, []string{"Meta"})[sealMeta].(string)
	if seal == "" {
		return nil, errors.New("its version of the job was not admitted to run as its owner")
	}
	if !key.Signed(sealedContent(job, group, groupName), seal) {
		return nil, errors.New("its version of the job was changed after its admission, or admitted with another key")
	}
	tasks := map[string]SealedTask{}
	for _, task := range objects(group["Tasks"]) {
		name, _ := task["Name"].(string)
		user, _ := task["User"].(string)
		tasks[name] = SealedTask{User: user, Poststop: objectAt(task, []string{"Lifecycle"})["Hook"] == api.TaskLifecycleHookPoststop}
	}
	return tasks, nil
}

// sealedContent returns what a seal signs. It is the same before and after Nomad has filled in its defaults, and
// through the controller's own later rewrites. A field that we don't know is covered.
func sealedContent(job, group object, groupName string) []byte {
	placement := []string{"Constraints", "Affinities", "Spreads"}
	// The name can change in place, but a task may interpolate it.
	ofJob := without(job, serverFields(), inPlaceOfJob, placement, []string{"TaskGroups"})
	ofJob["Name"] = job["Name"]

	ofGroup := without(group, inPlaceOfGroup, placement, []string{"Name", "Count", "Networks", "Tasks"})
	ofGroup["Meta"] = without(objectAt(group, []string{"Meta"}), []string{sealMeta})
	var networks, tasks []any
	for _, network := range objects(group["Networks"]) {
		networks = append(networks, object{"DNS": network["DNS"], "Hostname": network["Hostname"], "CNI": network["CNI"]})
	}
	for _, task := range objects(group["Tasks"]) {
		// Nomad gives identities to the gate, and to a task that has got its first template.
		ofTask := without(task, inPlaceOfTask, placement, []string{"Resources", "Identity", "Identities"})
		var templates []any
		for _, template := range objects(task["Templates"]) {
			templates = append(templates, withTemplateDefaults(template))
		}
		ofTask["Templates"] = templates
		tasks = append(tasks, ofTask)
	}

	// Decoding makes a copy that dropEmpty may change, in which our edits have the types of plain JSON.
	encoded, _ := json.Marshal([]any{groupName, ofJob, ofGroup, networks, tasks})
	var content any
	_ = DecodeJSON(encoded, &content)
	dropEmpty(content)
	encoded, _ = json.Marshal(content)
	return fmt.Appendf(nil, "caravan seal 1 %x", sha256.Sum256(encoded))
}

func withTemplateDefaults(template object) object {
	filled := without(template, []string{"Splay"})
	for field, value := range (object{"Perms": "0644", "LeftDelim": "{{", "RightDelim": "}}"}) {
		if filled[field] == nil {
			filled[field] = value
		}
	}
	return filled
}

// without returns a shallow copy of an object that lacks some fields.
func without(from object, fields ...[]string) object {
	kept := object{}
	maps.Copy(kept, from)
	for _, field := range slices.Concat(fields...) {
		delete(kept, field)
	}
	return kept
}
