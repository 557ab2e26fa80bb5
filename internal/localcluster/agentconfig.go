package localcluster

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/template"
)

//go:embed agent.hcl.tmpl
var agentTemplate string

// agentConfig is the input of agent.hcl.tmpl.
type agentConfig struct {
	Name  string
	Ports portBlock
	// Peers are the servers' addresses: Serf for a server, RPC for a client.
	Peers []string
	// Node is nil for a server.
	Node *NodeSpec

	Dir              string
	ACL              bool
	TLS              *tlsFiles
	LimitConnections bool
}

// writeAgentConfig writes an agent's config files, and returns its command line.
func (c *Cluster) writeAgentConfig(config agentConfig, extra string) ([]string, error) {
	config.Dir, config.ACL = c.statePath(config.Name), c.config.ACL
	config.LimitConnections = c.config.LimitConnections
	switch {
	case c.config.TLS && config.Node == nil:
		config.TLS = c.tlsFiles("server")
	case c.config.TLS:
		config.TLS = c.tlsFiles("client")
	}
	text, err := config.render()
	if err != nil {
		return nil, err
	}
	mainFile, extraFile := filepath.Join(config.Dir, "agent.hcl"), filepath.Join(config.Dir, "extra.hcl")
	err = errors.Join(
		os.MkdirAll(config.Dir, 0o755),
		os.WriteFile(mainFile, text, 0o644),
		os.WriteFile(extraFile, []byte(extra+"\n"), 0o644),
	)
	if err != nil {
		return nil, fmt.Errorf("write the config of %s: %w", config.Name, err)
	}
	return []string{c.config.Programs.Nomad, "agent", "-config", mainFile, "-config", extraFile}, nil
}

func (a agentConfig) render() ([]byte, error) {
	funcs := template.FuncMap{"quote": strconv.Quote, "join": strings.Join, "path": filepath.Join, "has": slices.Contains[[]string]}
	var text bytes.Buffer
	if err := template.Must(template.New("agent").Funcs(funcs).Parse(agentTemplate)).Execute(&text, a); err != nil {
		return nil, fmt.Errorf("make the config of %s: %w", a.Name, err)
	}
	return text.Bytes(), nil
}
