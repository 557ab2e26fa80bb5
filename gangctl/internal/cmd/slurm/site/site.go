// Package site says what Slurm's names stand for in a cluster: partitions, accounts, QOS, features and types of GPU.
package site

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"caravan/gangctl/internal/report"
)

// UsualQOS is that of a job which names none. It changes nothing unless the operator defines it.
const UsualQOS = "normal"

// usualPriority is Nomad's default.
const usualPriority = 50

// Site is a cluster as its controller describes it.
type Site struct{ report.SlurmCluster }

// Partition returns the partition with a name, or for "" the default one.
func (s Site) Partition(name string) (report.SlurmPartition, error) {
	var names []string
	for _, p := range s.Partitions {
		if p.Name == name || name == "" && p.Default {
			return p, nil
		}
		names = append(names, p.Name)
	}
	return report.SlurmPartition{}, unknown("partition", name, names)
}

// Standing is a job's place in line.
type Standing struct {
	// Queue is "" for the namespace's.
	Queue    string
	Priority int
	// Preemptible is nil unless the QOS says.
	Preemptible *bool
}

// Standing returns what an account and a QOS, which may be "", make of a job in a partition. The queue is that of the
// first to have one of the QOS, the account and the partition.
func (s Site) Standing(partition report.SlurmPartition, account, qos string) (Standing, error) {
	queue, err := s.Account(account)
	if err != nil {
		return Standing{}, err
	}
	service, known := s.QOS[cmp.Or(qos, UsualQOS)]
	if !known && qos != "" && qos != UsualQOS {
		return Standing{}, unknown("QOS", qos, append(slices.Collect(maps.Keys(s.QOS)), UsualQOS))
	}
	return Standing{cmp.Or(service.Queue, queue, partition.Queue), cmp.Or(service.Priority, usualPriority), service.Preemptible}, nil
}

// Account returns the queue of an account, and "" for "".
func (s Site) Account(name string) (queue string, err error) {
	queue, known := s.Accounts[name]
	if !known && name != "" {
		return "", unknown("account", name, slices.Collect(maps.Keys(s.Accounts)))
	}
	return queue, nil
}

func unknown(kind, name string, known []string) error {
	const mostNamed = 20
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	if len(known) > mostNamed {
		known = append(known[:mostNamed], "and others")
	}
	return fmt.Errorf("there is no %s %.80q; this cluster has %s", kind, name, cmp.Or(strings.Join(known, ", "), "none"))
}
