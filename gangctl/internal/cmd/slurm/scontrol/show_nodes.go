package scontrol

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/slurmjob/hostlist"
)

func showNodes(ctx context.Context, s *view.Session, words []string) error {
	names, err := hostlist.Expand(strings.Join(words, ""))
	if err != nil {
		return err
	}
	cluster, err := s.ReadCluster(ctx)
	if err != nil {
		return err
	}
	if cluster.Anonymous {
		return errors.New(view.NeedsNodeRead + "; sinfo works without")
	}
	for _, node := range cluster.Nodes {
		if view.Allows(names, node.Name) {
			printRecord(s, nodeLines(cluster, node, s.Has("details")))
		}
	}
	for _, name := range names {
		if !slices.ContainsFunc(cluster.Nodes, func(n view.Node) bool { return n.Name == name }) {
			return view.Refuse(s.Run, "Node %s not found", name)
		}
	}
	return nil
}

func gpuTRES(count int) string { return view.Either(count > 0, ",gres/gpu="+view.Number(count), "") }

func nodeLines(cluster *view.Cluster, n view.Node, details bool) []string {
	var partitions []string
	for _, p := range cluster.Partitions {
		if slices.Contains(p.Nodes, n) {
			partitions = append(partitions, p.Name)
		}
	}
	state := strings.ToUpper(view.Either(n.State() == view.NodeDown, view.NodeDown, n.Use())) +
		view.Either(n.State() == view.NodeDrained || n.State() == view.NodeDraining, "+DRAIN", "") + view.Either(n.Reserved, "+RESERVED", "")
	allocated := fmt.Sprintf("cpu=%d,mem=%s%s", n.UsedCPUs, view.Size(n.UsedMemoryMiB), gpuTRES(n.UsedGPUs))
	return slices.DeleteFunc([]string{
		fmt.Sprintf("NodeName=%s Arch=%s CoresPerSocket=1 ", n.Name, n.Arch),
		fmt.Sprintf("CPUAlloc=%d CPUEfctv=%d CPUTot=%[2]d CPULoad=N/A", n.UsedCPUs, n.CPUs),
		"AvailableFeatures=" + n.FeatureList(),
		"ActiveFeatures=" + n.FeatureList(),
		"Gres=" + n.Gres,
		view.Either(details, "GresUsed="+n.GresUsed, ""),
		fmt.Sprintf("NodeAddr=%s NodeHostName=%s Version=%s", n.Address, n.Name, getopt.SlurmVersion),
		"OS=" + n.OS + " ",
		fmt.Sprintf("RealMemory=%d AllocMem=%d FreeMem=N/A Sockets=%d Boards=1", n.MemoryMiB, n.UsedMemoryMiB, n.CPUs),
		fmt.Sprintf("State=%s ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A", state),
		"Partitions=" + strings.Join(partitions, ",") + " ",
		fmt.Sprintf("CfgTRES=cpu=%d,mem=%s,billing=%[1]d%[3]s", n.CPUs, view.Size(n.MemoryMiB), gpuTRES(len(n.GPUs))),
		"AllocTRES=" + view.Either(n.UsedCPUs > 0, allocated, ""),
		view.Either(n.Reason() != "", "Reason="+n.Reason(), ""),
	}, func(line string) bool { return line == "" })
}

func showPartitions(ctx context.Context, s *view.Session, words []string) error {
	cluster, err := s.ReadCluster(ctx)
	if err != nil {
		return err
	}
	partitions := slices.DeleteFunc(cluster.Partitions, func(p view.Partition) bool { return !view.Allows(words, p.Name) })
	if len(partitions) == 0 && len(words) > 0 {
		return view.Refuse(s.Run, "Partition %s not found", words[0])
	}
	for _, p := range partitions {
		printRecord(s, partitionLines(p))
	}
	return nil
}

func partitionLines(p view.Partition) []string {
	var cpus, memory, gpus int
	for _, n := range p.Nodes {
		cpus, memory, gpus = cpus+n.CPUs, memory+n.MemoryMiB, gpus+len(n.GPUs)
	}
	return []string{
		"PartitionName=" + p.Name,
		"AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL",
		fmt.Sprintf("AllocNodes=ALL Default=%s QoS=N/A", view.Either(p.Default, "YES", "NO")),
		fmt.Sprintf("DefaultTime=%s DisableRootJobs=NO ExclusiveUser=NO GraceTime=0 Hidden=NO", view.Limit(p.Walltimes.Default, view.Span, "NONE")),
		fmt.Sprintf("MaxNodes=UNLIMITED MaxTime=%s MinNodes=0 LLN=NO MaxCPUsPerNode=UNLIMITED", view.Limit(p.Walltimes.Max, view.Span, view.Unlimited)),
		"Nodes=" + view.OrNull(view.NodeList(p.Nodes)),
		"PriorityJobFactor=1 PriorityTier=1 RootOnly=NO ReqResv=NO OverSubscribe=NO",
		"OverTimeLimit=NONE PreemptMode=REQUEUE",
		fmt.Sprintf("State=UP TotalCPUs=%d TotalNodes=%d SelectTypeParameters=NONE", cpus, len(p.Nodes)),
		"JobDefaults=(null)",
		"DefMemPerNode=UNLIMITED MaxMemPerNode=UNLIMITED",
		fmt.Sprintf("TRES=cpu=%d,mem=%s,node=%d,billing=%[1]d%[4]s", cpus, view.Size(memory), len(p.Nodes), gpuTRES(gpus)),
	}
}
