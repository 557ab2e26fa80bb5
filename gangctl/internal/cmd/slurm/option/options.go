// Package option reads the options of sbatch, salloc and srun, from a script's directives, from variables and from
// the command line, of which the later override the earlier.
package option

import (
	"fmt"
	"time"

	"caravan/gangctl/internal/slurmjob"
)

// Source is where an option stands.
type Source int

// The sources, in rising precedence. The zero value is for an option that wasn't given.
const (
	Directive Source = iota + 1
	Variable
	CommandLine
)

// Origin says where an option got its value.
type Origin struct {
	Source Source
	// Place is a script's line or a variable's name, and "" for the command line. Text is the value as it was written.
	Place, Text string
}

// GPUs is a number of GPUs, of one type unless Type is "".
type GPUs struct {
	Type  string
	Count int
}

// Options are the values of the options. A field whose option wasn't given is zero; where zero can also be given,
// ask Has.
type Options struct {
	// Origins has every option that was given, by its long name. --gres and --tres-per-task also count as the
	// options that they stand for, such as "gpus-per-node".
	Origins map[string]Origin

	// MaxNodes equals Nodes unless a range was given.
	Nodes, MaxNodes                      int
	Tasks, TasksPerNode, TasksPerGPU     int
	TasksPerSocket, SocketsPerNode       int
	CPUsPerTask, CPUsPerGPU, CPUsPerNode int
	// At most one of the three kinds of memory is given. With Has("mem"), 0 is all of a node's.
	MemoryMiB, MemoryPerCPUMiB, MemoryPerGPUMiB int
	DiskMiB                                     int
	// GPUsPerNode is also that of --gres=gpu. Shards and MPSPercent are fractions of one GPU on each node.
	GPUs, GPUsPerNode, GPUsPerSocket, GPUsPerTask, Shards, MPSPercent GPUs
	// NoGres is --gres=none.
	NoGres                bool
	Exclusive, Overcommit bool
	// NodeList and Exclude are expanded.
	NodeList, Exclude []string

	Name, Comment, Partition, Account, QOS, Constraint, Reservation string
	Array                                                           *Array
	Dependency                                                      Dependency
	Begin                                                           time.Time
	// Time is 0 for no limit.
	Time      time.Duration
	Warning   *slurmjob.Warning
	Nice      int
	Hold      bool
	NoRequeue bool
	MailUser  string
	MailTypes []string

	Chdir, Input, Output, Error string
	// OpenMode is "append", "truncate" or "".
	OpenMode string
	Export   Export
	// ExportFile is the path of --export-file.
	ExportFile string

	// Distribution and GPUBind are as they were written.
	Distribution, GPUBind string
	Quiet, TestOnly       bool
	Verbose               int
	// Immediate is how long salloc or srun may wait for room, if Has("immediate").
	Immediate time.Duration

	// These are for sbatch alone.
	Wrap                      string
	Wait, Parsable, IgnorePBS bool

	// These are for srun alone, except that salloc also takes NoShell.
	JobID                                   int64
	Exact, Overlap, Label, Unbuffered, PTY  bool
	KillOnBadExit, MultiProg, PreserveEnv   bool
	QuitOnInterrupt, DisableStatus, NoShell bool
	// Relative is the first node of a step, if Has("relative").
	Relative int
	// WaitAfterExit is srun's --wait: how long the other tasks may run on after the first has ended. 0 is for ever.
	WaitAfterExit time.Duration
	// MPI is the value of --mpi.
	MPI string
}

// Has reports whether an option was given anywhere.
func (o *Options) Has(name string) bool { return o.Origins[name].Source != 0 }

// Typed reports whether an option was given on the command line.
func (o *Options) Typed(name string) bool { return o.Origins[name].Source == CommandLine }

// Errorf returns an error about an option that was given, which begins with its place, its name and its value.
func (o *Options) Errorf(name, format string, args ...any) error {
	return fmt.Errorf("%s: %w", o.Origins[name].describe(name), fmt.Errorf(format, args...))
}

func (o Origin) describe(name string) string {
	text := "--" + name
	if o.Text != "" {
		text += fmt.Sprintf("=%.80s", o.Text)
	}
	if o.Place != "" {
		text = o.Place + ": " + text
	}
	return text
}
