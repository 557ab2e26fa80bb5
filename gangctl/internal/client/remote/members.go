package remote

import (
	"context"
	"errors"
	"net/url"
	"os"
	"strings"

	"caravan/gangctl/internal/report"
)

// FindControllers asks for the addresses of all controllers, for ControllerAddresses.
func (c *Client) FindControllers(ctx context.Context) (err error) {
	c.controllers, err = get[[]string](ctx, c, report.RouteControllers+"?namespace="+url.QueryEscape(c.HomeNamespace()), nil)
	if errors.Is(err, ErrOldController) {
		return ErrOldController
	}
	return err
}

// MemberVariables returns those with which commands in a job find the cluster. Whoever may read the job sees them.
func (c *Client) MemberVariables() map[string]string {
	env := map[string]string{"CARAVAN_ADDR": c.ControllerAddresses()}
	for _, name := range strings.Fields("NOMAD_CACERT NOMAD_CAPATH NOMAD_CLIENT_CERT NOMAD_CLIENT_KEY NOMAD_TLS_SERVER_NAME NOMAD_SKIP_VERIFY CARAVAN_STATE_NAMESPACE") {
		if value := os.Getenv(name); value != "" {
			env[name] = value
		}
	}
	if address, err := url.Parse(c.Nomad.API().Address()); err == nil {
		address.User = nil
		env["NOMAD_ADDR"] = address.String()
	}
	return env
}
