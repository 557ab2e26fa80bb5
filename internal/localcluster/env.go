package localcluster

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

const (
	stateNamespaceKey = "CARAVAN_STATE_NAMESPACE"
	// nomadAddressKey has Nomad's own address, where NOMAD_ADDR is that of a proxy.
	nomadAddressKey = "CARAVAN_NOMAD_ADDR"
	// DataDirKey has a controller's data folder.
	DataDirKey = "CARAVAN_DATA_DIR"
)

// HostEnv returns this process's environment without what could point a program at another cluster.
func HostEnv() []string {
	prefixes := []string{"NOMAD_", "CONSUL_", "VAULT_", "CARAVAN_ADDR=", nomadAddressKey + "=", stateNamespaceKey + "=", DataDirKey + "="}
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
}

// Env returns the KEY=VALUE entries with which nomad and gangctl reach the cluster, with every right.
// With Config.Proxy, NOMAD_ADDR is the proxy of the first running controller, if there is one.
func (c *Cluster) Env() []string {
	address, controller := c.Servers[0].Address, c.RunningController()
	if c.config.Proxy && controller != nil {
		address = controller.ProxyAddress
	}
	env := c.nomadEnv(address, c.token)
	if c.config.Proxy {
		env = append(env, nomadAddressKey+"="+c.Servers[0].Address)
	}
	if c.config.StateNamespace != "" {
		env = append(env, stateNamespaceKey+"="+c.config.StateNamespace)
	}
	if controller != nil {
		env = append(env, "CARAVAN_ADDR="+controller.Address)
	}
	return env
}

func (c *Cluster) nomadEnv(address, token string) []string {
	env := []string{"NOMAD_ADDR=" + address}
	if token != "" {
		env = append(env, "NOMAD_TOKEN="+token)
	}
	if tls := c.APIConfig().TLSConfig; c.config.TLS {
		env = append(env, "NOMAD_CACERT="+tls.CACert, "NOMAD_CLIENT_CERT="+tls.ClientCert, "NOMAD_CLIENT_KEY="+tls.ClientKey)
	}
	return env
}

// APIConfig returns a new copy of the settings of API.
func (c *Cluster) APIConfig() *api.Config {
	config := &api.Config{Address: c.Servers[0].Address, SecretID: c.token, TLSConfig: &api.TLSConfig{}}
	if c.config.TLS {
		files := c.tlsFiles("cli")
		config.TLSConfig = &api.TLSConfig{CACert: files.CA, ClientCert: files.Cert, ClientKey: files.Key}
	}
	return config
}

// HTTPClient returns a new client that trusts the cluster's CA and shows a certificate of it, if there is one.
func (c *Cluster) HTTPClient() (*http.Client, error) {
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12}}}
	if err := api.ConfigureTLS(client, c.APIConfig().TLSConfig); err != nil {
		return nil, fmt.Errorf("load the cluster's certificates: %w", err)
	}
	return client, nil
}

func (c *Cluster) agentURL(ports portBlock) string { return c.url(ports.HTTP()) }

func (c *Cluster) url(port int) string {
	if c.config.TLS {
		return "https://" + loopback(port)
	}
	return "http://" + loopback(port)
}
