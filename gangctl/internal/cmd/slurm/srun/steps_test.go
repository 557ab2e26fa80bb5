package srun

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/slurmjob"
)

func TestTasksGetTheirOwnVariablesAndTheCallersSetting(t *testing.T) {
	start(t, `
f() { echo "$SLURMD_NODENAME $SLURM_LOCALID $SLURM_GTIDS gpus=$CUDA_VISIBLE_DEVICES $NOMAD_ALLOC_ID $((SLURM_TASK_PID == $$)) $(ulimit -n) $(umask) $ODD"; }
export -f f; export ODD=$'\xff'; ulimit -Sn 700; umask 027
echo "$SLURM_JOB_NODELIST $SLURM_TASKS_PER_NODE $SLURM_JOB_GPUS ${RANK-}${WORLD_SIZE-}${MASTER_ADDR-}${CARAVAN_SLURM_SEALED_0-}."
srun -l --gpus-per-task=1 bash -c f | sort | cat -v
srun -n1 -N1 -w n2 --gres=none sh -c 'echo "gpus=$CUDA_VISIBLE_DEVICES $SLURM_NODEID $SLURM_STEP_ID $SLURM_NNODES"'
srun -n1 -N1 -r1 srun -Q --overlap -n2 -N2 -l printenv SLURMD_NODENAME | sort
srun -n1 -N1 --export=A=b sh -c 'echo "$A ${ODD-unset}"'
(set -u; export SHELLOPTS; srun -n1 -N1 bash -c 'echo $SHELLOPTS')
`).expect(`
n[1-2] 2(x2) 4,6 .
0: n1 0 0,1 gpus=4 alloc-0 1 700 0027 M-^?
1: n1 1 0,1 gpus=6 alloc-0 1 700 0027 M-^?
2: n2 0 2,3 gpus=4 alloc-1 1 700 0027 M-^?
3: n2 1 2,3 gpus=6 alloc-1 1 700 0027 M-^?
gpus= 0 1 1
0: n1
1: n2
b unset
braceexpand:hashall:interactive-comments:nounset`)
}

func TestShardsDivideAFraction(t *testing.T) {
	start(t, `srun -n1 --gres=shard:1 sh -c 'echo $SLURM_SHARDS_ON_NODE ${CARAVAN_GPU_MILLI%%,*}'`, func(job *slurmjob.Job, _ *slurmjob.Private) {
		job.Nodes = []slurmjob.Node{{Tasks: 1, CPUs: 1, Shards: 4}}
	}).expect("1 250")
}

func TestStepsWaitForRoom(t *testing.T) {
	start(t, `
for name in a b; do srun -N1 -n1 -w n2 --exact --gres=gpu:1 bash -c "printenv CUDA_VISIBLE_DEVICES >$name; await go" & done
await a b
srun -N1 -n1 -w n2 --immediate=0 true
srun -N1 -n1 -w n2 --overlap echo beside
srun -N1 -n1 -w n2 echo after >waiter 2>&1 &
until [ -s waiter ]; do sleep 0.02; done
touch go; wait; sort a b; cat waiter
`).expect(`
srun: error: Unable to create step for job 7: Requested nodes are busy
beside
4
6
srun: Job 7 step creation temporarily disabled, retrying (Requested nodes are busy)
srun: Step created for job 7
after`)
}

func TestAStepTakesOverTheJobsCPUsPerTaskWhereTheyFit(t *testing.T) {
	start(t, `export SLURM_CPUS_PER_TASK=2; srun -N1 -n1 --exact printenv SLURM_CPUS_ON_NODE; srun printenv SLURM_NTASKS | uniq`).expect("2\n4")
}

func TestFailuresGiveSlurmsLinesAndStatuses(t *testing.T) {
	start(t, `
sorted srun -n2 sh -c 'exit $((SLURM_PROCID * 3 + 1))'
sorted srun -n2 sh -c 'ulimit -c 0; [ $SLURM_PROCID = 1 ] && kill -SEGV $$; exit 200'
sorted srun -n1 -N1 nosuch
sorted srun -n2 -K sh -c '[ $SLURM_PROCID = 1 ] && exit 3; exec sleep 999'
sorted srun -n5 true
sorted srun -N3 true
sorted srun --mpi=pmix true
sorted srun -n1 -N1 -p other --cpu-bind=q --gpus=a100:1 true
`).expect(`
srun: error: n1: task 0: Exited with exit code 1
srun: error: n2: task 1: Exited with exit code 4
status 4
srun: error: n1: task 0: Exited with exit code 200
srun: error: n2: task 1: Segmentation fault
status 139
slurmstepd: error: execve(): nosuch: No such file or directory
srun: error: n1: task 0: Exited with exit code 2
status 2
slurmstepd: error: *** STEP 7.3 ON n1 CANCELLED AT TIME ***
srun: Force Terminated StepId=7.3
srun: Terminating StepId=7.3
srun: error: n1: task 0: Terminated
srun: error: n2: task 1: Exited with exit code 3
status 143
srun: error: Unable to create step for job 7: More processors requested than permitted
status 1
srun: error: Only allocated 2 nodes asked for 3
status 1
srun: error: --mpi=pmix: PMIx is not supported: start an Open MPI program with mpirun, which spans the job
status 255
srun: warning: --partition is ignored: this is a step of job 7, which has started
srun: warning: the GPU type a100 is ignored: the job has asked for GPUs of any type
status 0`)
}

func TestStreams(t *testing.T) {
	start(t, `
seq 500000 | srun cksum | uniq -c | sed "s/$(seq 500000 | cksum)/whole/" | xargs
seq 500000 | srun -n2 sh -c '[ $SLURM_PROCID = 0 ] || wc -l'
srun sh -c 'for i in $(seq 200); do printf "a"; printf "b\n"; done' | uniq -c | xargs
srun -n2 -l -o 'task-%s-%t' -e errors sh -c 'echo a; echo b >&2; printf c'; cat task-3-1; sort errors
srun -n1 -N1 -u sh -c '[ -t 1 ] && echo unbuffered'
printf '0 echo first\n* echo %s %%t %%o\n' "'a  b'" >table; srun -n2 -l --multi-prog table more | sort
`).expect(`
4 whole
500000
800 ab
1: a
1: c
0: b
1: b
unbuffered
0: first more
1: a  b 1 1 more`)
}

func TestTasksFindEachOtherByPMI(t *testing.T) {
	start(t, `
srun -n2 bash -c 'ask() { echo "cmd=$*" >&$PMI_FD; read -r answer <&$PMI_FD; }
  ask put key=k$PMI_RANK value=$SLURMD_NODENAME; ask barrier_in; ask get key=k$((1 - PMI_RANK)); echo "$PMI_RANK ${answer##* } ${PMIX_SECURITY_MODE:0:8}"' | sort
srun -n2 --mpi=none sh -c 'echo "${PMI_FD-}${PMIX_SECURITY_MODE-}none"'
`).expect("0 value=n2 Open-MPI\n1 value=n1 Open-MPI\nnone\nnone")
}

func TestLoginShellsFindOurCommandsAndKeepTheirBashEnv(t *testing.T) {
	home := t.TempDir()
	// This is what Debian's profile does, and then Lmod's.
	require.NoError(t, os.WriteFile(filepath.Join(home, ".bash_profile"), []byte(`PATH=/usr/bin:/bin; [ "$ROOT" ] || export ROOT=1 BASH_ENV=~/lmod`), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(home, "lmod"), []byte("module() { echo module; }"), 0o644))
	start(t, "", func(_ *slurmjob.Job, private *slurmjob.Private) {
		private.Env, private.Args = append(private.Env, "HOME="+home), []string{"a b"}
		private.Script = "#!/bin/bash --login\n" +
			`module; [ "$0" = "$BASH_SOURCE" ] && echo "$1"; srun -n1 -N1 -r1 bash -lc 'module; type -P srun' | sed 's/.*alloc-/alloc-/'`
	}).expect("module\na b\nmodule\nalloc-1/main/local/.slurm/bin/srun")
}

func TestTheFirstMemberEndsAsTheScriptDoes(t *testing.T) {
	j := start(t, `echo "the cause" >&2; exit 5`)
	statuses, _ := j.finish()
	assert.Equal(t, []int{5, 0}, statuses)
	assert.Contains(t, j.log.String(), "out-7 ends with:\nthe cause\n")
}

func TestNoScriptRunsWithoutItsOutput(t *testing.T) {
	j := start(t, `touch ran`, func(job *slurmjob.Job, _ *slurmjob.Private) { job.Output = "missing/out" })
	statuses, _ := j.finish()
	assert.Equal(t, []int{1, 0}, statuses)
	assert.Contains(t, j.log.String(), "missing/out: no such file or directory")
	assert.NoFileExists(t, filepath.Join(j.dir, "ran"))
}
