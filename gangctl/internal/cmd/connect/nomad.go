// Package connect has the flags that say how to reach Nomad and the controller.
package connect

import (
	"crypto/tls"
	"flag"
	"fmt"
	"net/http"

	"github.com/hashicorp/go-cleanhttp"
	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/report"
)

// Nomad holds the flags that say how to reach Nomad. Each overrides its NOMAD_* variable.
type Nomad struct {
	address, region, namespace, token string
	tls                               api.TLSConfig
}

// NomadFlags declares the connection flags that the nomad command has.
func NomadFlags(flags *flag.FlagSet) *Nomad {
	n := &Nomad{}
	flags.StringVar(&n.address, "address", "", "`URL` of a Nomad agent (NOMAD_ADDR)")
	flags.StringVar(&n.region, "region", "", "Nomad region (NOMAD_REGION)")
	flags.StringVar(&n.namespace, "namespace", "", "Nomad namespace (NOMAD_NAMESPACE)")
	flags.StringVar(&n.token, "token", "", "ACL token (NOMAD_TOKEN)")
	flags.StringVar(&n.tls.CACert, "ca-cert", "", "CA certificate `file` (NOMAD_CACERT)")
	flags.StringVar(&n.tls.CAPath, "ca-path", "", "`folder` of CA certificates (NOMAD_CAPATH)")
	flags.StringVar(&n.tls.ClientCert, "client-cert", "", "client certificate `file` (NOMAD_CLIENT_CERT)")
	flags.StringVar(&n.tls.ClientKey, "client-key", "", "client key `file` (NOMAD_CLIENT_KEY)")
	flags.StringVar(&n.tls.TLSServerName, "tls-server-name", "", "server `name` to verify (NOMAD_TLS_SERVER_NAME)")
	flags.BoolVar(&n.tls.Insecure, "tls-skip-verify", false, "don't verify the server (NOMAD_SKIP_VERIFY)")
	return n
}

// Config merges the flags into what the environment says.
func (n *Nomad) Config() *api.Config {
	config := api.DefaultConfig()
	for target, value := range map[*string]string{
		&config.Address:                 n.address,
		&config.Region:                  n.region,
		&config.Namespace:               n.namespace,
		&config.SecretID:                n.token,
		&config.TLSConfig.CACert:        n.tls.CACert,
		&config.TLSConfig.CAPath:        n.tls.CAPath,
		&config.TLSConfig.ClientCert:    n.tls.ClientCert,
		&config.TLSConfig.ClientKey:     n.tls.ClientKey,
		&config.TLSConfig.TLSServerName: n.tls.TLSServerName,
	} {
		if value != "" {
			*target = value
		}
	}
	config.Headers = http.Header{report.CallerHeader: {report.CallerCommand}}
	config.TLSConfig.Insecure = config.TLSConfig.Insecure || n.tls.Insecure
	return config
}

// Client returns a client for Config.
func (n *Nomad) Client() (*api.Client, error) {
	client, err := api.NewClient(n.Config())
	if err != nil {
		return nil, fmt.Errorf("set up the connection to Nomad: %w", err)
	}
	return client, nil
}

// HTTPClient returns a client for the controller's API. It trusts Nomad's CA and shows Nomad's
// client certificate, but expects the host's own name.
func (n *Nomad) HTTPClient() (*http.Client, error) {
	client, settings := cleanhttp.DefaultPooledClient(), *n.Config().TLSConfig
	client.Transport.(*http.Transport).TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	settings.TLSServerName = ""
	if err := api.ConfigureTLS(client, &settings); err != nil {
		return nil, fmt.Errorf("set up TLS: %w", err)
	}
	return client, nil
}
