package jobspec

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// This file passes a job's JSON through the API's structs, without losing the fields that a newer Nomad has.

// throughAPI reads a job's JSON into the API's structs, lets change edit those, and writes them out again, along with
// the fields that they lack.
func throughAPI(raw []byte, change func(*api.Job)) (*api.Job, object, error) {
	var job api.Job
	given, err := decodeJob(raw)
	if err == nil {
		err = DecodeJSON(raw, &job)
	}
	if err == nil && hasNulls(&job) {
		err = errors.New("one of its lists or maps of blocks has a null")
	}
	if err != nil {
		return nil, nil, fmt.Errorf("read the job: %w", err)
	}
	change(&job)
	encoded, err := json.Marshal(&job)
	if err != nil {
		return nil, nil, err
	}
	known, err := decodeJob(encoded)
	addUnknownFields(known, given)
	return &job, known, err
}

func addUnknownFields(known, given any) {
	if items, others := list(known), list(given); len(items) == len(others) {
		for i := range items {
			addUnknownFields(items[i], others[i])
		}
	}
	fields, isObject := known.(object)
	others, _ := given.(object)
	if !isObject || len(others) == 0 {
		return
	}
	spelling := map[string]string{}
	for name := range fields {
		spelling[foldCase(name)] = name
	}
	for name, value := range others {
		if _, exact := fields[name]; exact {
			addUnknownFields(fields[name], value)
		} else if spelled, found := spelling[foldCase(name)]; found {
			addUnknownFields(fields[spelled], value)
		} else {
			fields[name] = value
		}
	}
}

// foldCase gives the same text for two names that encoding/json takes for one.
func foldCase(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// withDefaults returns a job with the defaults of Nomad's API library filled in.
func withDefaults(raw []byte) (object, error) {
	job, err := decodeJob(raw)
	if err != nil {
		return nil, err
	}
	// Nomad's library takes it for granted that there is none.
	if where := findNull(job, "the job"); where != "" {
		return nil, fmt.Errorf("read the job: the list %s has a null", where)
	}
	_, filled, err := throughAPI(raw, (*api.Job).Canonicalize)
	return filled, err
}

// findNull returns the name of a list of blocks that has a null, or "". name is that of value.
func findNull(value any, name string) string {
	if slices.ContainsFunc(list(value), func(item any) bool { return item == nil }) {
		return name
	}
	for _, block := range append(objects(value), objects([]any{value})...) {
		for field, inner := range block {
			// These are the user's own values.
			if field == "Config" || field == "Policy" {
				continue
			}
			if where := findNull(inner, field); where != "" {
				return where
			}
		}
	}
	return ""
}
