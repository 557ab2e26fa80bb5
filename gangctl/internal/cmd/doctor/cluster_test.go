// These tests run the command on made-up facts, to see what it concludes from them. e2e/doctor shows
// that a real Nomad gives such facts.
package doctor_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/report"
	"caravan/internal/names"
	"caravan/internal/version"
)

type attributes = map[string]string

// cluster is what Nomad and the controller tell the command.
type cluster struct {
	nodes []*api.Node
	// clientConfig is the config of the first node, or nil if that doesn't tell it.
	clientConfig *clientConfig
	// answers has Nomad's other answers, by path. Any further path is not found.
	answers map[string]any
	// refuse returns a status with which Nomad refuses a request, or 0.
	refuse func(*http.Request) int
	// health is the controller's, or nil if none answers.
	health *report.Health
}

type clientConfig struct {
	PluginDir string
	Plugins   []struct{ Name string }
	Client    struct{ Options map[string]string }
}

// soundCluster returns one node with two GPUs, in a cluster without ACLs on which every check passes.
func soundCluster() *cluster {
	return &cluster{
		nodes:  []*api.Node{soundNode("n1", "GPU-a", "GPU-b")},
		health: &report.Health{OK: true, Leader: true, Version: version.Number},
		refuse: func(*http.Request) int { return 0 },
		answers: map[string]any{
			"/v1/status/leader":                    "127.0.0.1:4647",
			"/v1/acl/token/self":                   api.ACLToken{AccessorID: "acls-disabled"},
			"/v1/namespaces":                       []api.Namespace{{Name: "default"}},
			"/v1/operator/scheduler/configuration": api.SchedulerConfigurationResponse{SchedulerConfig: &api.SchedulerConfiguration{}},
		},
	}
}

func soundNode(name string, uuids ...string) *api.Node {
	node := &api.Node{
		ID: "id-" + name, Name: name, Status: api.NodeStatusReady, NodeResources: &api.NodeResources{},
		Drivers: map[string]*api.DriverInfo{names.Driver: {Detected: true, Healthy: true, HealthDescription: "Healthy"}},
		Attributes: attributes{
			names.NodeAttrVersion: version.Number, names.NodeAttrSignals: "true", names.NodeAttrGPUIDs: names.GPUIDsUUIDs,
			names.NodeAttrNVML: "ok", names.NodeAttrUVM: "ok", names.NodeAttrInfiniBand: "ok", names.NodeAttrLockedMemory: "unlimited",
			names.NodeAttrIMEX: "none", names.NodeAttrGuard: "kill", names.NodeAttrHardLimit: "ok", names.NodeAttrIsolation: "full",
			names.NodeAttrMPS: "true", names.NodeAttrContainers: "true", "driver.docker": "1",
		},
	}
	for _, uuid := range uuids {
		node.NodeResources.Devices = append(node.NodeResources.Devices, &api.NodeDeviceResource{
			Vendor: names.Vendor, Type: names.MilliType, Name: uuid, Instances: []*api.NodeDevice{{ID: uuid + "-0", Healthy: true}},
			Attributes: map[string]*api.Attribute{names.AttrPluginVersion: {StringVal: new(version.Number)}},
		})
	}
	return node
}

// A change makes a cluster differ from the sound one. Those of a node apply to the first.
type change func(*cluster)

func withAttributes(changed attributes) change {
	return func(c *cluster) { maps.Copy(c.nodes[0].Attributes, changed) }
}

func withGPUAttribute(name, value string) change {
	return func(c *cluster) {
		for _, gpu := range c.nodes[0].NodeResources.Devices {
			gpu.Attributes[name] = &api.Attribute{StringVal: &value}
		}
	}
}

func withNode(node *api.Node) change { return func(c *cluster) { c.nodes = append(c.nodes, node) } }

func withController(health *report.Health) change { return func(c *cluster) { c.health = health } }

func withAnswer(path string, answer any) change { return func(c *cluster) { c.answers[path] = answer } }

// refusing makes Nomad answer with a status if "METHOD PATH?QUERY" contains one of some texts.
func refusing(status int, texts ...string) change {
	return func(c *cluster) {
		c.refuse = func(r *http.Request) int {
			if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(r.Method+" "+r.URL.String(), text) }) {
				return status
			}
			return 0
		}
	}
}

// serve starts Nomad and the controller, and returns the flags that lead to them.
func (c *cluster) serve(t *testing.T) []string {
	nomad, controller := httptest.NewServer(http.HandlerFunc(c.serveNomad)), httptest.NewServer(http.HandlerFunc(c.serveController))
	t.Cleanup(nomad.Close)
	t.Cleanup(controller.Close)
	return []string{"-address", nomad.URL, "-controller", controller.URL}
}

func (c *cluster) serveNomad(w http.ResponseWriter, r *http.Request) {
	if status := c.refuse(r); status != 0 {
		http.Error(w, http.StatusText(status), status)
	} else if answer := c.answerTo(r); answer != nil {
		_ = json.NewEncoder(w).Encode(answer) // The command reports an answer that is cut off.
	} else {
		http.NotFound(w, r)
	}
}

func (c *cluster) answerTo(r *http.Request) any {
	stubs := []api.NodeListStub{}
	for _, node := range c.nodes {
		if r.URL.Path == "/v1/node/"+node.ID {
			// Every node advertises this server's address, at which the command asks for its config.
			advertised := *node
			advertised.HTTPAddr = r.Host
			return advertised
		}
		stubs = append(stubs, api.NodeListStub{ID: node.ID, Name: node.Name, Status: node.Status})
	}
	switch {
	case r.URL.Path == "/v1/nodes":
		return stubs
	case r.URL.Path == "/v1/agent/self" && c.clientConfig != nil:
		return map[string]any{"config": c.clientConfig, "stats": map[string]attributes{"client": {"node_id": c.nodes[0].ID}}}
	}
	return c.answers[r.URL.Path]
}

func (c *cluster) serveController(w http.ResponseWriter, _ *http.Request) {
	if c.health == nil {
		http.Error(w, "no upstream", http.StatusBadGateway)
		return
	}
	if !c.health.OK {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(c.health) // The command reports an answer that is cut off.
}
