package scontrol

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob/hostlist"
)

// entities each get one word, or none.
var entities = []keyword{
	{"jobs", 1, showJobs}, {"jobid", 4, showJobs}, {"nodes", 1, showNodes}, {"nodename", 5, showNodes},
	{"partitions", 2, showPartitions}, {"partitionname", 10, showPartitions}, {"config", 1, showConfig},
	{"hostnames", 5, showHostnames}, {"hostlist", 5, showHostList(false)}, {"hostlistsorted", 9, showHostList(true)},
}

var otherEntities = []keyword{
	{name: "steps", least: 2}, {name: "reservations", least: 1}, {name: "licenses", least: 1}, {name: "topology", least: 1}, {name: "assoc_mgr", least: 2},
}

func show(ctx context.Context, s *view.Session, words []string) error {
	if len(words) == 0 {
		return view.Refuse(s.Run, "too few arguments for keyword:show")
	}
	name, value, joined := strings.Cut(words[0], "=")
	if words = words[1:]; joined {
		words = append([]string{value}, words...)
	}
	switch entity := find(entities, name); {
	case entity == nil && find(otherEntities, name) != nil:
		return fmt.Errorf("show %s is not supported: show job, node, partition, config, hostnames or hostlist", name)
	case entity == nil:
		return view.Refuse(s.Run, "invalid entity:%s for keyword:show ", name)
	case len(words) > 1:
		return view.Refuse(s.Run, "too many arguments for keyword:show")
	default:
		return entity.do(ctx, s, words)
	}
}

// printRecord prints the lines of one job, node or partition.
func printRecord(s *view.Session, lines []string) {
	for i := range lines {
		lines[i] = report.Printable(lines[i])
	}
	if s.Has("oneliner") {
		fmt.Fprintln(s.Out, strings.Join(lines, " "))
	} else {
		fmt.Fprint(s.Out, strings.Join(lines, "\n   "), "\n\n")
	}
}

func showHostnames(_ context.Context, s *view.Session, words []string) error {
	list := append(words, cmp.Or(os.Getenv("SLURM_JOB_NODELIST"), os.Getenv("SLURM_NODELIST")))[0]
	if list == "" && len(words) == 0 {
		// Slurm's exit status is 0 too.
		s.Say("error: host list is empty")
	}
	hosts, err := hostlist.Expand(list)
	if len(hosts) > 0 && err == nil {
		_, err = fmt.Fprintln(s.Out, strings.Join(hosts, "\n"))
	}
	return err
}

// showHostList takes a list, or the absolute path of a file with one.
func showHostList(sorted bool) func(context.Context, *view.Session, []string) error {
	return func(_ context.Context, s *view.Session, words []string) error {
		if len(words) == 0 {
			return view.Refuse(s.Run, "invalid encode argument")
		}
		list := words[0]
		if strings.HasPrefix(list, "/") {
			text, err := os.ReadFile(list)
			if err != nil {
				return err
			}
			list = strings.Join(strings.Fields(string(text)), ",")
		}
		hosts, err := hostlist.Expand(list)
		if err != nil {
			return err
		}
		if sorted {
			slices.SortFunc(hosts, view.CompareHosts)
		}
		_, err = fmt.Fprintln(s.Out, hostlist.Compress(hosts))
		return err
	}
}

// showConfig has the few settings that programs read.
func showConfig(ctx context.Context, s *view.Session, words []string) error {
	cluster, err := s.Client.SlurmCluster(ctx)
	if err != nil {
		return err
	}
	memory := [2]string{"DefMemPerCPU", view.Number(cluster.DefaultMemoryPerCPUMiB)}
	if cluster.DefaultMemoryPerCPUMiB == 0 {
		memory = [2]string{"DefMemPerNode", view.Unlimited}
	}
	if len(words) == 0 {
		fmt.Fprintln(s.Out, "Configuration data as of", s.Style.Time(time.Now().Unix(), ""))
	}
	shown := false
	for _, setting := range [][2]string{
		{"ClusterName", cluster.Name}, memory, {"GresTypes", "gpu,shard"}, {"JobRequeue", "1"},
		{"MaxArraySize", view.Number(jobspec.MaxIndependent)}, {"MinJobAge", fmt.Sprintf("%.0f sec", report.SlurmRecentFor.Seconds())},
		{"MpiDefault", "none"}, {"SLURM_VERSION", getopt.SlurmVersion},
	} {
		if len(words) == 0 || strings.EqualFold(words[0], setting[0]) {
			shown = true
			fmt.Fprintf(s.Out, "%-23s = %s\n", setting[0], report.Printable(setting[1]))
		}
	}
	if !shown {
		return fmt.Errorf("there is no setting %s here", words[0])
	}
	return nil
}
