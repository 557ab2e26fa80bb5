// Package request turns the options of sbatch, salloc or srun into a held job, and submits it.
package request

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/cmd/slurm/option"
	"caravan/gangctl/internal/cmd/slurm/site"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
)

// Work is what a job is to run.
type Work struct {
	// Name is the job's, unless the options give one.
	Name string
	// Command and Interactive are those of slurmjob.Job.
	Command     string
	Interactive bool
	Script      string
	Args        []string
}

// Request is a job whose options have been checked against the cluster.
type Request struct {
	Client *remote.Client

	run     *getopt.Run
	options *option.Options
	site    site.Site
	name    string
	public  slurmjob.Job
	private slurmjob.Private

	partition report.SlurmPartition
	standing  site.Standing
	features  site.Features
	demand    *demand
	layout    layout
	// reservedNodes has the names of the nodes of the job's reservation, or nil for any.
	reservedNodes []string
	begin         time.Time
	// reservationStart is that of slurmjob.Job.
	reservationStart int64
	// dependencies has the gang_* keys that the options' dependencies come to.
	dependencies map[string]string
}

// refusal is an error for which Slurm has a short phrase that people and programs look for.
type refusal struct {
	phrase string
	cause  error
}

func (r refusal) Error() string { return r.cause.Error() }

// New checks a job. It changes nothing in the cluster.
func New(ctx context.Context, run *getopt.Run, o *option.Options, work Work) (*Request, error) {
	client, err := run.Connect()
	if err != nil {
		return nil, err
	}
	r := &Request{Client: client, run: run, options: o, name: cmp.Or(o.Name, work.Name), begin: o.Begin}
	r.public.Interactive = work.Interactive
	return r, r.withPhrase(r.check(ctx, work))
}

func (r *Request) check(ctx context.Context, work Work) (err error) {
	if r.site.SlurmCluster, err = r.Client.SlurmCluster(ctx); err != nil {
		return fmt.Errorf("ask the controller about the cluster: %w", err)
	}
	for _, step := range []func() error{
		func() error { _, err := r.options.StepChoices(); return err },
		r.checkText, r.findStanding, r.findLayout,
		func() error { return r.checkNodeNames(ctx) },
		func() error { return r.findReservation(ctx) },
		func() error { return r.findDependencies(ctx) },
		func() error { return r.describe(work) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	r.private = slurmjob.Private{Script: work.Script, Args: work.Args}
	r.private.Env, err = r.environment()
	return err
}

// withPhrase adds the line with which Slurm refuses a job.
func (r *Request) withPhrase(err error) error {
	var refused refusal
	switch {
	case !errors.As(err, &refused):
		return err
	case r.public.Interactive:
		return fmt.Errorf("%w\nUnable to allocate resources: %s", err, refused.phrase)
	}
	return fmt.Errorf("%w\nBatch job submission failed: %s", err, refused.phrase)
}

// checkText refuses what JSON would change on its way to Nomad.
func (r *Request) checkText() error {
	for _, name := range []string{"job-name", "comment", "chdir", "input", "output", "error", "mail-user"} {
		const longest = 4096
		if text := r.options.Origins[name].Text; !utf8.ValidString(text) || len(text) > longest {
			return r.options.Errorf(name, "write at most %d bytes, in UTF-8", longest)
		}
	}
	return nil
}

func (r *Request) findStanding() (err error) {
	o := r.options
	// A job has one node pool, so of several partitions it gets the first.
	first, others, several := strings.Cut(o.Partition, ",")
	if r.partition, err = r.site.Partition(first); err != nil {
		return refusal{"Invalid partition name specified", o.Errorf("partition", "%w", err)}
	}
	if several {
		r.run.Warn("%v", o.Errorf("partition", "a job waits in one partition, so it has %s and not %s", first, others))
	}
	if _, err = r.site.Account(o.Account); err != nil {
		return refusal{"Invalid account or account/partition combination specified", o.Errorf("account", "%w", err)}
	}
	if r.standing, err = r.site.Standing(r.partition, o.Account, o.QOS); err != nil {
		return refusal{"Invalid qos specification", o.Errorf("qos", "%w", err)}
	}
	if r.features, err = r.site.Features(o.Constraint); err != nil {
		return refusal{"Invalid feature specification", o.Errorf("constraint", "%w", err)}
	}
	return nil
}

func (r *Request) findLayout() (err error) {
	if r.demand, err = newDemand(r.options, r.site.ShardsPerGPU, r.run.Warn); err != nil {
		return err
	}
	kinds := r.site.Kinds(r.partition.Pool, r.features, r.demand.gpuType)
	if r.layout, err = r.demand.layOut(kinds, r.site.DefaultMemoryPerCPUMiB); err != nil {
		return err
	}
	if count := len(r.layout.nodes); count > 1 && r.options.Array != nil {
		return r.options.Errorf("array", "it is not supported for a job of %d nodes, since a task of an array has one: submit a job for each index", count)
	}
	return nil
}

// describe fills in the job's public part, but for its ID.
func (r *Request) describe(work Work) error {
	o := r.options
	here, err := os.Getwd()
	if err != nil || !utf8.ValidString(here) {
		return fmt.Errorf("find the current folder, whose path must be UTF-8: %w", cmp.Or(err, error(syscall.EILSEQ)))
	}
	host, _ := os.Hostname() // It is only told to the job.
	umask := syscall.Umask(0)
	syscall.Umask(umask)
	r.public = slurmjob.Job{
		Cluster: r.site.Name, Partition: r.partition.Name, Account: o.Account, QOS: cmp.Or(o.QOS, site.UsualQOS), Comment: o.Comment,
		Constraint: o.Constraint, Dependency: o.Origins["dependency"].Text, Reservation: o.Reservation, ReservationStart: r.reservationStart,
		Nice: o.Nice, Exclusive: o.Exclusive, NoRequeue: o.NoRequeue || work.Interactive,
		Nodes: r.layout.nodes, CPUsPerTask: max(o.CPUsPerTask, 1), MemoryPerCPUMiB: r.layout.memoryPerCPUMiB, GPUType: r.demand.gpuType,
		Interactive: work.Interactive, Command: work.Command, SubmitHost: host, SubmitDir: here, WorkDir: filepath.Join(here, o.Chdir), Umask: umask,
		WalltimeSeconds: int(o.Time / time.Second), Warning: o.Warning,
	}
	if filepath.IsAbs(o.Chdir) {
		r.public.WorkDir = o.Chdir
	}
	usualOutput := "slurm-%j.out"
	if a := o.Array; a != nil {
		r.public.Array = &slurmjob.Array{Indexes: jobspec.FormatIndexes(a.Indexes), Count: len(a.Indexes), Step: a.Step}
		if last := slices.Max(a.Indexes); a.Step > 1 {
			r.public.Array.Indexes = fmt.Sprintf("%d-%d:%d", a.Indexes[0], last, a.Step)
		}
		usualOutput = "slurm-%A_%a.out"
	}
	if !work.Interactive {
		r.public.Output, r.public.Error, r.public.Input = fileOf(cmp.Or(o.Output, usualOutput)), fileOf(o.Error), fileOf(o.Input)
		r.public.Append = o.OpenMode == "append"
		r.warnOfMissingFolder("output", o.Output)
		r.warnOfMissingFolder("error", o.Error)
	}
	return nil
}

// warnOfMissingFolder is for a job that would fail without a word, since its messages have no file to go to. It is no
// error, as the nodes may have other folders than this machine, or the folder may be made in time.
func (r *Request) warnOfMissingFolder(name, pattern string) {
	fixed, _, _ := strings.Cut(pattern, "%")
	folder, _ := filepath.Split(fixed)
	if folder == "" || strings.Contains(folder, `\`) {
		return
	}
	if !filepath.IsAbs(folder) {
		folder = filepath.Join(r.public.WorkDir, folder)
	}
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		r.run.Warn("%v", r.options.Errorf(name, "there is no folder %s here, and the job fails if its node has none", folder))
	}
}

func fileOf(pattern string) string {
	if strings.EqualFold(pattern, "none") {
		return os.DevNull
	}
	return pattern
}
