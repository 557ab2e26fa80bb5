package cluster

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/format"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// GPUs returns "gangctl gpus".
func GPUs() cli.Command {
	return cli.Command{
		Name: "gpus", Summary: "Show every GPU, and who holds what.",
		Help: "Amounts are in milli. Fragmented milli are free, but of no use to the expected workload.\n" +
			"After each fraction is what keeps it to its GPU memory: hard, mps, guard, warn or unenforced.\n" +
			"USE has, for each holder, the part of the time in which the GPU has lately worked for it.",
		Setup: fetchAndPrint((*remote.Client).GPUs, showGPUs),
	}
}

func showGPUs(w io.Writer, list []report.GPU) error {
	t := format.NewTable(w)
	t.Row("NODE", "GPU", "UUID", "MODEL", "BOOKED", "FREE", "FRAGMENTED", "HEALTH", "HOLDERS", "USE")
	booked, free, reserved, fragmented := 0, 0, 0, 0.0
	for _, gpu := range list {
		var holders, use []string
		for _, h := range gpu.Holders {
			holder := fmt.Sprintf("(hidden) %d", h.Milli)
			if h.Job != "" {
				holder = fmt.Sprintf("%s %d", jobspec.Key{Namespace: h.Namespace, ID: h.Job}, h.Milli)
			}
			if h.Enforcement != "" && h.Enforcement != "whole" {
				holder += " (" + h.Enforcement + ")"
			}
			holders = append(holders, holder)
			if h.Job == "" {
				use = append(use, "(hidden)")
			} else {
				use = append(use, format.Use(h.UsePercent))
			}
		}
		if gpu.Reservation != "" {
			holders = append(holders, fmt.Sprintf("(reservation %s)", gpu.Reservation))
		}
		if gpu.Simulated {
			gpu.Model += " (simulated)"
		}
		t.Row(gpu.Node, gpu.Index, gpu.UUID, gpu.Model, gpu.BookedMilli, gpu.FreeMilli, fmt.Sprintf("%.0f", gpu.FragmentedMilli),
			cmp.Or(gpu.Cause, "ok"), strings.Join(holders, ", "), strings.Join(use, ", "))
		booked, fragmented = booked+gpu.BookedMilli, fragmented+gpu.FragmentedMilli
		if gpu.Healthy {
			free += gpu.FreeMilli
			if gpu.Reservation != "" {
				reserved += gpu.FreeMilli
			}
		}
	}
	ofWhich := ""
	if reserved > 0 {
		ofWhich = ", of which " + format.GPUs(reserved) + " reserved"
	}
	t.Row()
	t.Row(fmt.Sprintf("%d GPUs: %s booked, %s free%s. Fragmentation: %s GPUs.", len(list), format.GPUs(booked), format.GPUs(free), ofWhich, format.GPUs(int(fragmented))))
	return t.Flush()
}

// Queues returns "gangctl queues".
func Queues() cli.Command {
	return cli.Command{
		Name: "queues", Summary: "Show the queues, and how they are used.",
		Help: "Amounts are in GPUs. SHARE is a queue's part of its siblings' recent GPU time, and FAIR is its due.\n" +
			"Further tables have the walltimes and the limits on CPU, memory, GPU models and users, where queues have any.",
		Setup: fetchAndPrint((*remote.Client).Queues, showQueues),
	}
}

func showQueues(w io.Writer, queues []report.Queue) error {
	t := format.NewTable(w)
	t.Row("QUEUE", "QUOTA", "LIMIT", "WEIGHT", "USED", "BORROWED", "UNHELD", "DEMAND", "RUNNING", "WAITING", "SHARE", "FAIR")
	indent := map[string]string{}
	for _, q := range queues {
		indent[q.Name] = indent[q.Parent] + "  "
		limit := ""
		if q.Limit != nil {
			limit = format.Number(*q.Limit)
		}
		t.Row(indent[q.Parent]+q.Name, format.Number(q.Quota), limit, format.Number(q.Weight), format.Number(q.Used), format.Number(q.Borrowed), format.Number(q.Unheld),
			format.Number(q.Demand), q.Running, q.Waiting, fmt.Sprintf("%.0f%%", 100*q.Share), fmt.Sprintf("%.0f%%", 100*q.FairShare))
	}
	if err := t.Flush(); err != nil {
		return err
	}
	return showPolicies(w, queues)
}
