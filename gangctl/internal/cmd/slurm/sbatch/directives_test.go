package sbatch

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/cmd/slurm/option"
	"caravan/gangctl/internal/cmd/slurm/request"
)

// reading is what sbatch makes of a script before it asks the cluster anything.
type reading struct {
	work     request.Work
	options  *option.Options
	status   int
	messages string
}

func read(script string, args ...string) (r reading) {
	var messages strings.Builder
	program := getopt.Program{
		Name: "sbatch", Options: option.Declared(option.Sbatch), OptionsFirst: true, UsageStatus: option.UsageStatus,
		Main: func(_ context.Context, run *getopt.Run) (err error) {
			r.work, r.options, err = readScriptAndOptions(run)
			return err
		},
	}
	r.status = program.Command().Run(context.Background(), cli.Streams{In: strings.NewReader(script), Out: &messages, Err: &messages}, args)
	r.messages = messages.String()
	return r
}

// The names are those that Slurm gives these jobs.
var jobNames = map[string]string{
	`#SBATCH -J "a b" # c`:             "a b",
	`#SBATCH -J a#b`:                   "a",
	`#SBATCH -J "a#b"`:                 "a#b",
	`#SBATCH -J 'a\\b'`:                `a\b`,
	`#SBATCH -J a"b c"d`:               "ab cd",
	`#SBATCH -J $USER`:                 "$USER",
	"#SBATCH-J ab":                     "ab",
	"#SBATCH\t--job-n ab -N 2":         "ab",
	"#SLURM -J old":                    "old",
	"#SLURM settings\n#SBATCH -J ab":   "ab",
	"  # x\n\n#SBATCH -J ab":           "ab",
	"#SBATCH -J a\n#SBATCH -J b":       "b",
	"#SBATCH -J a\n##SBATCH -J b":      "a",
	"#SBATCH -J a\n# SBATCH -J b":      "a",
	"#SBATCH -J a\ncat <<E\n#SBATCH x": "a",
}

func TestDirectives(t *testing.T) {
	for lines, name := range jobNames {
		r := read("#!/bin/sh\n" + lines + "\n")
		require.Empty(t, r.messages, lines)
		assert.Equal(t, name, r.options.Name, lines)
	}
}

func TestNothingIsDroppedSilently(t *testing.T) {
	for lines, want := range map[string]struct {
		status  int
		message string
	}{
		"true\n#SBATCH --gres=gpu:2":          {0, "warning: standard input, line 3: #SBATCH after the first command is a comment"},
		" #SBATCH --gres=gpu:2":               {0, "warning: standard input, line 2: #SBATCH after a space is a comment"},
		"#SBATCH --hint=nomultithread":        {0, "warning: standard input, line 2: --hint is ignored"},
		"#SBATCH -N 1\n#PBS -l nodes=2":       {0, "warning: standard input, line 3: the lines of PBS and LSF are ignored"},
		"#PBS -l nodes=2":                     {1, "error: standard input, line 2: the lines of PBS and LSF are not supported"},
		"\n#SBATCH -L matlab":                 {255, "error: standard input, line 3: --licenses is not supported"},
		"#SBATCH --bogus":                     {255, "line 2: unrecognized option '--bogus'"},
		"#SBATCH \u2013-time=5":               {255, "line 2: \"\u2013-time=5\" is neither an option nor an option's value"},
		"#SBATCH --job-name = x":              {255, `line 2: "x" is neither an option nor an option's value`},
		"#SBATCH -t 2h":                       {255, "line 2: --time=2h: write MINUTES"},
		"#SBATCH --gres=tmpfs:10G":            {255, `line 2: --gres=tmpfs:10G: Invalid generic resource`},
		"#SBATCH --gres=gpu:1,shard:1":        {255, "either whole GPUs of one type, or a fraction of one"},
		"#SBATCH -N 1\n#SBATCH hetjob":        {255, "line 3: a heterogeneous job is not supported"},
		"#SBATCH -d afterok:1,afterok:2?x":    {255, "either by commas or by question marks"},
		"#SBATCH -a 0-999999999":              {255, "give at most 50000 indexes"},
		"#SBATCH -J \"a":                      {1, `line 2: the quote " is not closed`},
		"#SBATCH --mem=1G --mem-per-cpu=1G":   {1, "mutually exclusive"},
		"#SBATCH --wrap=true":                 {1, "belongs on the command line"},
		"#SBATCH -n x\n#SBATCH --deadline=12": {255, "line 2: --ntasks=x: write a whole number from 1 to 1000000\nsbatch: error: standard input, line 3: --deadline"},
	} {
		r := read("#!/bin/sh\n" + lines + "\n")
		assert.Equal(t, want.status, r.status, lines)
		assert.Contains(t, r.messages, want.message)
	}
}

func TestFlagsOverrideVariablesWhichOverrideDirectives(t *testing.T) {
	t.Setenv("SBATCH_JOB_NAME", "variable")
	t.Setenv("SBATCH_PARTITION", "variable")
	r := read("#!/bin/sh\n#SBATCH -J line -p line -A line --mem-per-cpu=1G --gres=gpu:2 --no-requeue\n", "-J", "flag", "--mem=3G", "--gres=shard:1", "--requeue")
	require.Empty(t, r.messages)
	o := r.options
	assert.Equal(t, []string{"flag", "variable", "line"}, []string{o.Name, o.Partition, o.Account})
	assert.Equal(t, []int{3072, 0, 0, 1}, []int{o.MemoryMiB, o.MemoryPerCPUMiB, o.GPUsPerNode.Count, o.Shards.Count})
	assert.False(t, o.NoRequeue)
}

func TestAScriptFromWindowsIsReadAsACleanOne(t *testing.T) {
	const clean = "#!/bin/bash\n#SBATCH --gres=gpu:2\n\n#SBATCH -J train\necho done\n"
	path := filepath.Join(t.TempDir(), "job.sh")
	require.NoError(t, os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(clean, "\n", "\r\n")), 0o600))
	r := read("", path, "-n", "2")
	require.Empty(t, r.messages)
	assert.Equal(t, request.Work{Name: "job.sh", Command: path, Script: clean, Args: []string{"-n", "2"}}, r.work)
	assert.Equal(t, "train", r.options.Name)
	assert.Equal(t, 2, r.options.GPUsPerNode.Count)

	assert.Contains(t, read("\xff\xfe#\x00!\x00/\x00\n\x00").messages, "UTF-16")
	assert.Contains(t, read("echo hello\n").messages, "must name an interpreter")
	assert.Contains(t, read("#!/bin/sh\n"+strings.Repeat("x", maxScript)).messages, "more than 4 MiB")
}

// FuzzDirectives checks that a script is either read, or refused with a message that names a line.
func FuzzDirectives(f *testing.F) {
	for lines := range jobNames {
		f.Add(lines)
	}
	f.Add("#SBATCH -a 1-9:2,4%2 -d afterok:1_2:3?after:4+5 --signal=B:USR1@9 --export=A='b,c',ALL -t 1-2:3")
	f.Add("#SBATCH --gres=gpu:a100:2 --tres-per-task=cpu=2,gres/gpu=1 -N 1-2 -x n[1-2] -b now+1hour --nice --mail-type=END")
	f.Fuzz(func(t *testing.T, lines string) {
		// These options read files.
		if strings.Contains(lines, "/dev") || strings.Contains(lines, "/proc") {
			return
		}
		r := read("#!/bin/sh\n" + lines)
		if r.status != 0 {
			require.Contains(t, r.messages, "standard input, line ")
			return
		}
		for name, origin := range r.options.Origins {
			require.Contains(t, origin.Place, "standard input, line ", name)
		}
	})
}
