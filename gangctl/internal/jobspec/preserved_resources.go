package jobspec

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
)

// "nomad job run -preserve-resources" copies each task's resources from the admitted job into the
// held one, with our pins. So a pinned device block carries the blocks that the user asked for, in a
// constraint that every device meets, and reading a held job puts those back.
const askedPrefix = "caravan-asked:v1:"

func askedConstraint(devices any) object {
	text, _ := json.Marshal(devices) // They were decoded from JSON.
	return constraint(askedPrefix+base64.RawURLEncoding.EncodeToString(text), "is_set", "")
}

// hasPreservedPins reports whether a held job's JSON may have resources of an admitted one.
func hasPreservedPins(raw []byte) bool { return bytes.Contains(raw, []byte(askedPrefix)) }

func withoutPreservedPins(raw []byte) ([]byte, error) {
	return rewrite(raw, func(job object) error {
		for _, group := range objects(job["TaskGroups"]) {
			for _, task := range objects(group["Tasks"]) {
				if err := restoreDevices(objectAt(task, []string{"Resources"})); err != nil {
					return fmt.Errorf("the devices of task %q were copied from an admitted job, and are damaged: %w", task["Name"], err)
				}
			}
		}
		return nil
	})
}

func restoreDevices(resources object) error {
	for _, block := range objects(resources["Devices"]) {
		for _, c := range objects(block["Constraints"]) {
			target, _ := c["LTarget"].(string)
			body, found := strings.CutPrefix(target, askedPrefix)
			if !found {
				continue
			}
			var asked []object
			text, err := base64.RawURLEncoding.DecodeString(body)
			if err == nil {
				err = DecodeJSON(text, &asked)
			}
			resources["Devices"] = asked
			return err
		}
	}
	return nil
}
