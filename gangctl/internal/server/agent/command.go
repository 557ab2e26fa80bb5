// Package agent is "gangctl agent": it stands for election, runs the controller while it leads,
// and serves the HTTP API.
package agent

import (
	"cmp"
	"context"
	"flag"

	"github.com/hashicorp/go-hclog"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/server/httpapi"
)

// Command returns "gangctl agent".
func Command() cli.Command {
	return cli.Command{
		Name:    "agent",
		Summary: "Run the controller.",
		Help: `Run several for high availability: one leads, and the others wait for its lock.
SIGHUP reloads the config file. If the new one is bad, the old one stays.`,
		Setup: func(flags *flag.FlagSet) cli.Action {
			a, connection := &agent{}, cli.NomadFlags(flags)
			flags.StringVar(&a.configFile, "config", "", "HCL config `file`")
			flags.StringVar(&a.listen.bind, "bind", "", "`host:port` of the HTTP API (default "+httpapi.DefaultAddress+", or a free port if that is taken)")
			flags.StringVar(&a.listen.advertise, "advertise", "", "`URL` at which others reach the HTTP API (default from -bind)")
			flags.StringVar(&a.listen.cert, "http-cert", "", "certificate `file`, to serve HTTPS")
			flags.StringVar(&a.listen.key, "http-key", "", "key `file` of -http-cert")
			flags.StringVar(&a.listen.clientCA, "http-client-ca", "", "CA `file`; callers must then show a certificate that it signed")
			return func(ctx context.Context, std cli.Streams, _ []string) error {
				cfg, err := a.readConfig()
				if err != nil {
					return err
				}
				a.config, a.listen.bind = cfg, cmp.Or(a.listen.bind, cfg.Bind)
				a.log = hclog.New(&hclog.LoggerOptions{
					Name: "gangctl", Output: std.Err, Level: hclog.LevelFromString(cfg.LogLevel), JSONFormat: cfg.LogJSON,
				})
				return a.run(ctx, connection)
			}
		},
	}
}
