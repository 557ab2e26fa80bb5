package proxy

import (
	"encoding/json"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// validate has Nomad validate the job as it would be stored, and adds our own checks.
func (c *call) validate(string) (*answer, error) {
	s, err := c.readSubmission()
	if s == nil || s.untouched() {
		return nil, err
	}
	ready, err := c.prepare(s, nil)
	if err != nil {
		return nil, err
	}
	a, err := c.relayFields(object{"Job": json.RawMessage(ready.job.Raw)})
	var found api.JobValidateResponse
	if err == nil {
		err = a.decode(&found)
	}
	switch {
	case err != nil:
		return nil, err
	case ready.problem != nil:
		// The nomad command takes any other status than 200 for a broken connection, and validates the job alone.
		text := complaint(ready.problem)
		return a.setFields(object{"ValidationErrors": append(found.ValidationErrors, text), "Error": strings.TrimSpace(found.Error + "\n" + text)})
	case ready.held == nil || found.Error != "":
		return c.withWarnings(a, ready.warnings...)
	}
	plan, err := c.forecast(ready.held)
	if err != nil {
		return c.withWarnings(a, ready.held.Spec.Differences()...)
	}
	return c.withWarnings(a, ownWarnings(plan)...)
}
