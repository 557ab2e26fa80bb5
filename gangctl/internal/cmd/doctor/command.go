// Package doctor is the command "gangctl doctor", which checks a cluster and gives the fix for
// each finding. It changes nothing.
package doctor

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/nomad"
)

const help = `
Checks Nomad and its rules, the token's rights, the controller, its proxy and what it has
stored, the plugins on every node, their versions, the GPUs and what enforces their shares, and
whether a job can run as another's Unix user. It changes nothing, and exits with 1 if it finds an
error.

With ACLs, run it with the controller's token to check that token's rights. A token that also
has agent read lets it look at the config of a node on which a plugin is missing, and at
Nomad's limit on connections.`

const requestTimeout = 20 * time.Second

// Command returns the command.
func Command() cli.Command {
	return cli.Command{
		Name:    "doctor",
		Summary: "Check a cluster, and say how to fix what is wrong.",
		Help:    help,
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection := connect.ControllerFlags(flags)
			asJSON := flags.Bool("json", false, "print JSON")
			return func(ctx context.Context, std cli.Streams, _ []string) error {
				client, err := connection.Connect(std.Err)
				if err != nil {
					return err
				}
				e := &checker{nomad: client.Nomad.API(), remote: client}
				if e.run(ctx); ctx.Err() != nil {
					return ctx.Err()
				}
				if err := e.write(std.Out, *asJSON); err != nil || e.count(levelError) == 0 {
					return err
				}
				return cli.Exit(1)
			}
		},
	}
}

// checker runs the checks on one cluster, and collects their findings.
type checker struct {
	nomad  *api.Client
	remote *remote.Client
	// aclsOff is set by checkToken.
	aclsOff bool
	findings
}

func (e *checker) run(ctx context.Context) {
	if !e.checkNomad(ctx) || !e.checkToken(ctx) {
		return
	}
	e.checkRules(ctx)
	controller := e.checkController(ctx)
	e.checkProxy(ctx, controller.Proxy)
	e.checkState(ctx)
	e.checkHistory(ctx, controller)
	if nodes, ok := e.readNodes(ctx); ok {
		e.checkPlugins(nodes)
		e.checkVersions(nodes, controller.Version)
		e.checkGPUs(nodes)
		e.checkHardware(nodes)
		e.checkLimits(nodes)
		e.checkUnixUsers(ctx, nodes, controller)
	}
}

func get(ctx context.Context, client *api.Client, namespace, endpoint string, out any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := client.Raw().Query(endpoint, out, (&api.QueryOptions{Namespace: namespace}).WithContext(ctx))
	return err
}

func (e *checker) checkNomad(ctx context.Context) bool {
	const check = "nomad"
	var leader string
	err := get(ctx, e.nomad, "", "/v1/status/leader", &leader)
	switch {
	case err == nil && leader != "":
		e.add(levelOK, check, "Nomad answers, and its leader is "+leader+".", "")
		return true
	case err == nil || nomad.HTTPStatus(err) == http.StatusInternalServerError:
		e.add(levelError, check, "Nomad's servers have no leader, or this agent reaches none of them.",
			`Start a majority of the servers, and see "nomad server members" and the agent's log.`)
	default:
		e.add(levelError, check, fmt.Sprintf("Nomad doesn't answer: %v.", err),
			"Set NOMAD_ADDR or -address to a running agent; with TLS also NOMAD_CACERT, NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY.")
	}
	return false
}
