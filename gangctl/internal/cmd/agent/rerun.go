package agent

import (
	"context"
	"strings"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/history"
	"caravan/gangctl/internal/cmd/jobs"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/server/agent"
	"caravan/gangctl/internal/server/httpapi"
)

// rerun is "gangctl rerun" for the API. What the command would print as warnings goes into the answer.
func rerun(ctx context.Context, access agent.Access, request httpapi.RerunRequest) (report.Rerun, error) {
	var notes strings.Builder
	client := remote.New(remote.Options{
		Nomad: access.Nomad, HTTP: access.HTTP, Address: access.Address, StateNamespace: access.StateNamespace,
		Token: request.Token, Login: request.Login, Namespace: request.Job.Namespace, Notify: cli.LinePrinter(&notes),
	})
	choice := history.RerunChoice{Job: remote.IDPrefix + request.Job.ID, Run: request.Run, OnlyFailed: request.OnlyFailed}
	key, err := choice.Submit(ctx, client, jobs.NewWarningsAfter(&notes, ""))
	return report.Rerun{ID: key.ID, Warnings: strings.FieldsFunc(notes.String(), func(r rune) bool { return r == '\n' })}, err
}
