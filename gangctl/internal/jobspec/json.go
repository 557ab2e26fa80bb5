package jobspec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// object is a job, or a block of one, as plain JSON values. Rewriting those, and not the API's structs, keeps
// the fields that this version of Caravan doesn't know.
type object = map[string]any

// DecodeJSON reads as Nomad does, which ignores what follows the first value. It keeps large numbers exact.
func DecodeJSON(raw []byte, target any) error {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	return decoder.Decode(target)
}

func decodeJob(raw []byte) (object, error) {
	var job object
	if err := DecodeJSON(raw, &job); err != nil {
		return nil, fmt.Errorf("read a job: %w", err)
	}
	if job == nil {
		job = object{}
	}
	return job, nil
}

// rewrite decodes a job's JSON, lets change edit it, and encodes it again.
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

// nextVersion is rewrite for a job that is to be registered again. It drops the version's tag, since Nomad
// would tag the new version too, and never collects tagged versions.
func nextVersion(raw []byte, change func(job object) error) ([]byte, error) {
	return rewrite(raw, func(job object) error {
		job["VersionTag"] = nil
		return change(job)
	})
}

// list returns the items of a JSON array, or nil for any other value.
func list(value any) []any {
	items, _ := value.([]any)
	return items
}

// objects returns the objects in a JSON array.
func objects(value any) []object {
	var found []object
	for _, item := range list(value) {
		if o, ok := item.(object); ok {
			found = append(found, o)
		}
	}
	return found
}

// objectNamed returns the object with a Name in a JSON array, or nil.
func objectNamed(value any, name string) object {
	for _, o := range objects(value) {
		if o["Name"] == name {
			return o
		}
	}
	return nil
}

// mentions reports whether the JSON of some blocks of a job contains any of the texts.
func mentions(texts []string, blocks ...any) bool {
	encoded, _ := json.Marshal(blocks) // They were decoded from JSON.
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(string(encoded), text) })
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}

func constraint(left, operator, right string) object {
	return object{"LTarget": left, "Operand": operator, "RTarget": right}
}
