package sched

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
)

// TestScenarios plays the files in testdata/scenarios. Each "decide" has lines that change the
// world, as script.do reads them, and then the decision that follows. "reset" starts a new world.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata/scenarios", func(t *testing.T, path string) {
		var s *script
		datadriven.RunTest(t, path, func(t *testing.T, data *datadriven.TestData) string {
			if s == nil || data.Cmd == "reset" {
				config := DefaultConfig()
				config.Levels = []string{"zone", "rack", HostLevel}
				s = &script{world: newWorld(t, config)}
			}
			for line := range strings.Lines(data.Input) {
				s.do(strings.Fields(line))
			}
			if data.Cmd == "reset" {
				return ""
			}
			return s.describe(s.decide())
		})
	})
}

type script struct {
	*world
	options map[string]string
}

func (s *script) do(words []string) {
	s.options = map[string]string{}
	var names []string
	for _, word := range words[1:] {
		if key, value, ok := strings.Cut(word, "="); ok {
			s.options[key] = value
		} else {
			names = append(names, word)
		}
	}
	switch words[0] {
	case "config":
		s.config.Backfill, s.config.Preemption = s.text("backfill") != "no", s.text("preemption") != "no"
		s.config.MinRunTime = s.number("min_run_time", s.config.MinRunTime)
		s.config.Moves.MaxPerGang = s.count("max_moves", s.config.Moves.MaxPerGang)
	case "nodes":
		s.addNodes()
	case "reserve":
		s.reserve(names[0])
	case "advance":
		s.advance(s.number("by", 0))
	case "drain":
		s.drain(s.count("node", 0))
	case "fault":
		node := s.count("node", 0)
		s.Nodes = withChangedNode(s.Nodes, node)
		s.Nodes[node].GPUs[s.count("gpu", 0)].Unusable = true
		s.contestAll()
	case "other":
		s.Others = append(s.Others, Other{Queue: s.text("queue"), Ambient: s.text("ambient") != "",
			Member: Member{Node: s.count("node", 0), GPUs: []BookedShare{{GPU: s.count("gpu", 0), Milli: s.count("milli", 0)}}}})
	default:
		options := s.options
		for _, name := range names {
			s.options = maps.Clone(options)
			s.doTo(words[0], name)
		}
	}
	require.Empty(s.t, s.options, "unknown options")
}

func (s *script) doTo(verb, name string) {
	if s.doToPolicy(verb, name) {
		return
	}
	switch verb {
	case "queue":
		q := Queue{Name: name, Parent: s.text("parent"), Quota: s.number("quota", 0), Weight: s.number("weight", 1)}
		q.RoundLength = s.number("rounds", 0)
		if limit := s.number("limit", -1); limit >= 0 {
			q.Limit = &limit
		}
		s.config.Queues = append(s.config.Queues, q)
	case "submit":
		s.submit(s.newGang(name))
	case "group":
		g := s.changeDemand(name)
		g.Groups = append(g.Groups, s.newGroup(s.text("name")))
	case "finish":
		s.finish(name, Succeeded)
	case "fail":
		s.finish(name, Failed)
	case "exit":
		s.exit(s.gang(name))
	case "restart":
		s.restart(s.gang(name), s.number("delay", 0))
	case "update":
		s.changeDemand(name).Groups, s.contested[name] = []Group{s.newGroup("w")}, true
	case "delay":
		s.gang(name).NotBefore = s.Now + s.number("by", 0)
	case "doubt":
		g := s.gang(name)
		g.NotBefore, g.InDoubtUntil = s.Now+10, s.Now+120
	case "place":
		s.gang(name).Starting = true
	case "prepare":
		s.gang(name).Preparing = true
		for i := range s.count("downloading", 0) {
			s.gang(name).Members[i].Downloading = true
		}
	case "release":
		s.release(s.gang(name))
	case "idle_policy", "use":
		s.doAboutIdleness(verb, name)
	case "finished":
		// The first members of its first group have succeeded.
		g := s.changeDemand(name)
		g.Members, g.Groups[0].Min = g.Members[s.count("members", 1):], 0
	default:
		require.Fail(s.t, "unknown verb "+verb)
	}
}

// drain takes a node out of service for the gangs that there are.
func (s *script) drain(node int) {
	filter := &NodeFilter{Cause: make([]uint16, len(s.Nodes)), Causes: []string{"draining"}}
	filter.Lasting = &NodeFilter{Cause: slices.Clone(filter.Cause)}
	filter.Cause[node] = 1
	for _, g := range s.Gangs {
		g = s.changeDemand(g.ID)
		for i := range g.Groups {
			g.Groups[i].Nodes = filter
		}
	}
	s.contestAll()
}

func (s *script) contestAll() {
	for _, g := range s.Gangs {
		s.contested[g.ID] = true
	}
}

func (s *script) text(key string) string {
	defer delete(s.options, key)
	return s.options[key]
}

func (s *script) number(key string, otherwise float64) float64 {
	text := s.text(key)
	if text == "" {
		return otherwise
	}
	n, err := strconv.ParseFloat(text, 64)
	require.NoError(s.t, err)
	return n
}

func (s *script) count(key string, otherwise int) int { return int(s.number(key, float64(otherwise))) }

func (s *script) addNodes() {
	gpus, model, zone, rack := s.count("gpus", 0), s.text("model"), s.text("zone"), s.text("rack")
	for range s.count("count", 1) {
		n := testNode(len(s.Nodes), gpus, model)
		n.Domains = []string{zone, rack, n.ID}
		s.Nodes = append(s.Nodes, n)
	}
}

func (s *script) newGang(id string) *Gang {
	g := testGang(id, s.newGroup("w"))
	g.Parent = s.text("parent")
	g.Queue, g.Priority = s.text("queue"), s.count("priority", 50)
	g.Walltime, g.WarnBefore, g.NotBefore = s.number("walltime", 0), s.number("warn", 0), s.number("not_before", 0)
	g.Grow, g.Protected, g.Exclusive, g.MixModels = s.text("grow") != "", s.text("protected") != "", s.text("exclusive") != "", s.text("mix") != ""
	g.Endless, g.NoPreempt = s.text("endless") != "", s.text("no_preempt") != ""
	g.DistinctOptional, g.Sticky, g.DefersPreemption = s.text("optional") != "", s.text("sticky") != "", s.text("defers") != ""
	g.Owner = s.text("owner")
	if s.text("movable") != "" {
		g.Mobility = Movable
	}
	g.Topology = Topology{s.text("required"), s.text("preferred")}
	for on, key := range []string{AfterSuccess: "after_success", AfterFailure: "after_failure", AfterAny: "after_any", AfterNamesake: "namesake"} {
		if job := s.text(key); job != "" {
			g.After = append(g.After, Dependency{Job: job, On: Condition(on)})
		}
	}
	for _, model := range []string{"H100", "A100"} {
		if speed := s.number(model, -1); speed >= 0 {
			if g.Throughput == nil {
				g.Throughput = map[string]float64{}
			}
			g.Throughput[model] = speed
		}
	}
	return g
}

func (s *script) newGroup(name string) Group {
	g := testGroup(name, s.count("count", 1), s.count("milli", 1000))
	g.Min, g.Topology.Required = s.count("min", 0), s.text("group_required")
	g.Resources.Memory, g.Resources.Cores = int64(s.count("memory", 1000)), int64(s.count("cores", 0))
	g.DistinctSet = s.count("set", 0)
	if g.Variants != nil {
		g.Variants[0].Shares = slices.Repeat(g.Variants[0].Shares, s.count("shares", 1))
		g.Variants[0].DistinctPerNode = s.count("per_node", 0)
		g.Variants[0].DistinctPerNodeScope = "a group of this size until the device plugin's slice_milli is raised"
	}
	if port := s.text("port"); port != "" {
		g.Claims = []string{"port " + port}
	}
	if s.text("gpu_constraint") != "" {
		g.Variants[0].Shares[0].GPUs = &GPUFilter{
			Mask: make([]uint64, len(s.Nodes)), Cause: slices.Repeat([]uint16{1}, len(s.Nodes)),
			Causes: []string{"with GPUs excluded by the constraint ${device.attr.memory} > 80 GiB"},
		}
	}
	only, likes, distinct, spreads := s.text("model"), s.text("likes"), s.text("distinct") != "", s.text("spread") != ""
	filter, hosts, racks := &NodeFilter{Causes: []string{"not of model " + only}}, []string{}, []string{}
	for _, n := range s.Nodes {
		hosts, racks = append(hosts, n.ID), append(racks, n.Domains[1])
		filter.Cause = append(filter.Cause, 0)
		if only != "" && n.GPUs[0].Model != only {
			filter.Cause[len(hosts)-1], g.Nodes = 1, filter
		}
		if likes != "" {
			g.Preference = append(g.Preference, float64(strings.Count(n.ID, likes)))
		}
	}
	if distinct {
		g.Limits = []Limit{{Name: "distinct_hosts", Values: hosts, Max: 1}}
	}
	if spreads {
		g.Spreads = []Spread{{Values: racks, Weight: 1}}
	}
	return g
}

func (s *script) describe(d Decision) string {
	var out strings.Builder
	for _, a := range d.Admissions {
		fmt.Fprintf(&out, "admit %s on %s\n", a.Gang, s.where(a.Members)+s.gpusOf(a))
	}
	for _, stop := range d.Stops {
		verbs := [...]string{
			Preempt: "preempt", Shrink: "shrink", Timeout: "time out", Cancel: "cancel", Vacate: "requeue", Expel: "end",
			Move: "move", Turn: "end the turn of", RequeueIdle: "requeue", StopIdle: "end",
		}
		fmt.Fprintf(&out, "%s %s", verbs[stop.Kind], stop.Gang)
		if stop.To != nil {
			fmt.Fprintf(&out, " to %s", s.where(stop.To))
		}
		if stop.Keep != nil {
			fmt.Fprintf(&out, " to %v", stop.Keep)
		}
		fmt.Fprintf(&out, ": %s\n", stop.Reason)
	}
	describeIdleness(&out, d)
	for _, id := range d.Warnings {
		fmt.Fprintf(&out, "warn %s\n", id)
	}
	for _, r := range d.Reservations {
		fmt.Fprintf(&out, "keep %s for %s\n", s.where(r.Members), r.Gang)
	}
	for _, id := range slices.Sorted(maps.Keys(d.Waits())) {
		wait := d.Waits()[id]
		fmt.Fprintf(&out, "wait %s #%d (%s)", id, wait.Position, wait.Kind)
		if wait.ExpectedStart != 0 {
			fmt.Fprintf(&out, " until %g", wait.ExpectedStart)
		}
		for _, lack := range wait.Lacks {
			fmt.Fprintf(&out, " [lacks %s]", strings.TrimSpace(plural(lack.Nodes, "node")+" "+lack.Model))
		}
		fmt.Fprintf(&out, ": %s\n", wait.Reason)
	}
	if d.Wake != 0 {
		fmt.Fprintf(&out, "wake at %g\n", d.Wake)
	}
	return out.String()
}

// gpusOf names the GPUs of an admission if its gang cares which they are.
func (s *script) gpusOf(a Admission) string {
	if !slices.ContainsFunc(s.gang(a.Gang).Groups, func(g Group) bool { return g.DistinctSet != 0 }) {
		return ""
	}
	var gpus []string
	for _, m := range a.Members {
		for _, b := range m.GPUs {
			gpus = append(gpus, s.Nodes[m.Node].GPUs[b.GPU].UUID)
		}
	}
	slices.Sort(gpus)
	return ", GPUs " + strings.Join(gpus, " ")
}

func (s *script) where(members []Member) string {
	var nodes []string
	for _, m := range members {
		nodes = append(nodes, s.Nodes[m.Node].Name)
	}
	slices.Sort(nodes)
	return strings.Join(nodes, " ")
}
