// Package agent is the command "gangctl agent". The process that it starts is in server/agent.
package agent

import (
	"context"
	"flag"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/server/agent"
)

// Command returns "gangctl agent".
func Command() cli.Command {
	return cli.Command{
		Name:    "agent",
		Summary: "Run the controller.",
		Help: `Run several for high availability: one leads, and the others wait for its lock.
SIGHUP reloads the config file. If the new one is bad, the old one stays.`,
		Setup: func(flags *flag.FlagSet) cli.Action {
			o, connection := agent.Options{}, connect.NomadFlags(flags)
			flags.StringVar(&o.ConfigFile, "config", "", "HCL config `file`")
			flags.StringVar(&o.Listen.Bind, "bind", "", "`host:port` of the HTTP API (default "+report.DefaultAddress+", or a free port if that is taken)")
			flags.StringVar(&o.Listen.Advertise, "advertise", "", "`URL` at which others reach the HTTP API (default from -bind)")
			flags.StringVar(&o.ProxyBind, "proxy-bind", "", "`host:port` of a proxy in front of Nomad, for users' NOMAD_ADDR (default: none)")
			flags.StringVar(&o.Listen.Cert, "http-cert", "", "certificate `file`, to serve HTTPS")
			flags.StringVar(&o.Listen.Key, "http-key", "", "key `file` of -http-cert")
			flags.StringVar(&o.Listen.ClientCA, "http-client-ca", "", "CA `file`; callers must then show a certificate that it signed")
			return func(ctx context.Context, std cli.Streams, _ []string) error {
				o.Nomad, o.Log, o.Rerun = connection, std.Err, rerun
				return agent.Run(ctx, o)
			}
		},
	}
}
