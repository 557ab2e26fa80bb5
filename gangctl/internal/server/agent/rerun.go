package agent

import (
	"context"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/server/httpapi"
)

// Rerun submits a job again as a user's own gangctl would. The command line provides it, so that both make the same checks.
type Rerun func(context.Context, Access, httpapi.RerunRequest) (report.Rerun, error)

// Access is how a client reaches Nomad and this controller.
type Access struct {
	// Nomad has the user's token, and never the controller's.
	Nomad                   *api.Client
	HTTP                    *http.Client
	Address, StateNamespace string
}

func (a *agent) rerunner(connection Connection, peers *http.Client, address string) httpapi.Rerunner {
	return func(ctx context.Context, request httpapi.RerunRequest) (report.Rerun, error) {
		settings := connection.Config()
		settings.SecretID, settings.Namespace = request.Token, request.Job.Namespace
		client, err := api.NewClient(settings)
		if err != nil {
			return report.Rerun{}, err
		}
		defer client.Close()
		return a.rerun(ctx, Access{Nomad: client, HTTP: peers, Address: address, StateNamespace: a.namespace}, request)
	}
}
