package nomad

import (
	"context"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
)

// Submission is a job that a user submits.
type Submission struct {
	Job    *jobspec.Job
	Source *api.JobSubmission
	// OnlyNew refuses to replace a job with the same ID, with ErrConflict.
	OnlyNew bool
	// Login, if set, is the submitter's login name. It makes them the owner where Nomad has no ACLs.
	Login string
}

// SubmitForUser registers a job, and returns the warnings that "nomad job run" would print.
func (c *Client) SubmitForUser(ctx context.Context, s Submission) (warnings []string, err error) {
	if s.Login != "" {
		if s.Job, err = s.Job.WithLogin(s.Login); err != nil {
			return nil, err
		}
	}
	request := map[string]any{"Job": json.RawMessage(s.Job.Raw), "Submission": s.Source, "EnforceIndex": s.OnlyNew}
	var response api.JobRegisterResponse
	if err := c.put(ctx, s.Job.Namespace, "/v1/jobs", request, &response); err != nil {
		return nil, registrationError(s.Job.Key, err)
	}
	return SplitWarnings(response.Warnings), nil
}

var (
	warningBullet = regexp.MustCompile(`(?m)^\s*\* `)
	// A count comes before the list, and before each list within it.
	warningCount = regexp.MustCompile(`^\d+ warnings?(\(s\))?:$|\s*\d+ errors? occurred:$`)
)

// WarningPrefix starts each line that SplitWarnings returns.
const WarningPrefix = "Nomad says: "

// SplitWarnings turns the list of warnings in an answer of Nomad into one line for each.
func SplitWarnings(text string) (warnings []string) {
	heading := ""
	for _, item := range warningBullet.Split(text, -1) {
		item = strings.Join(strings.Fields(item), " ")
		switch {
		case warningCount.MatchString(item):
			heading = warningCount.ReplaceAllString(item, "")
		case item != "":
			warnings, heading = append(warnings, WarningPrefix+strings.TrimSpace(heading+" "+item)), ""
		}
	}
	return warnings
}
