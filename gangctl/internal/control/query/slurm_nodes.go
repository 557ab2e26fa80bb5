package query

import (
	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/report"
	"caravan/internal/sched"
)

// SlurmNodeUse reports on the nodes, with what all jobs hold of them. The walltimes under "" are those of a namespace's jobs.
func SlurmNodeUse(s *state.State, namespace string, anonymous bool) report.SlurmNodes {
	out := report.SlurmNodes{Nodes: []report.SlurmNode{}, Anonymous: anonymous, Walltimes: map[string]report.SlurmWalltimes{}}
	for _, queue := range s.Config.Sched.LeafQueues() {
		if walltimes := s.Config.Sched.Walltimes(queue); walltimes.Default > 0 {
			out.Walltimes[queue] = report.SlurmWalltimes{Default: int64(walltimes.Default), Max: int64(walltimes.Max)}
		}
	}
	if walltimes, has := out.Walltimes[s.DefaultQueue(namespace)]; has {
		out.Walltimes[""] = walltimes
	}
	// The sizes of the nodes already lack what system jobs hold.
	held, holders := heldByJobs(s, func(jobType string) bool { return jobType != api.JobTypeSystem }), holdersByGPU(s)
	for _, n := range SlurmNodes(s) {
		node := report.SlurmNode{
			Pool: n.Kind.Pool, Features: n.Kind.Features, Unavailable: n.Node.Unavailable(), CPUs: n.Kind.CPUs, MemoryMiB: n.Kind.MemoryMiB,
			UsedCPUs: usedCPUs(n.Kind, held[n.Node.ID], s.Config.Slurm.ReserveCores), UsedMemoryMiB: min(n.Kind.MemoryMiB, int(held[n.Node.ID].Memory)),
			Reserved: activeReservation(s.Snapshot, s.Cluster.Index[n.Node.ID], 0) != "",
		}
		if attributes := n.Node.Attributes; !anonymous {
			node.Name, node.Address = n.Node.Name, attributes["unique.network.ip-address"]
			node.Arch, node.OS = attributes["kernel.arch"], attributes["kernel.name"]+" "+attributes["kernel.version"]
		}
		for i, gpu := range n.Node.GPUs {
			node.GPUs = append(node.GPUs, report.SlurmGPU{Model: gpu.Model})
			node.Reserved = node.Reserved || activeReservation(s.Snapshot, s.Cluster.Index[n.Node.ID], i) != ""
			for _, h := range holders[gpu.UUID] {
				node.GPUs[i].BookedMilli += h.Milli
			}
		}
		out.Nodes = append(out.Nodes, node)
	}
	return out
}

// usedCPUs counts a CPU as used once it has too few MHz left for a job's. Beside reserved cores, the few MHz of a gate
// count for nothing.
func usedCPUs(kind report.SlurmNodeKind, held sched.Resources, reserveCores bool) int {
	each, mhz := int64(max(1, kind.MHzPerCPU)), held.CPU
	if !reserveCores || held.Cores == 0 {
		mhz += each - 1
	}
	return min(kind.CPUs, int(held.Cores+mhz/each))
}
