# What the commands of a case can call, beside Slurm's own and the programs in bin/.

PATH=$PATH:$TESTDATA/bin
# A login shell on Debian sets the PATH anew. At a centre, a profile then adds Slurm's folder.
echo "PATH=$PATH" >~/.bash_profile
exec 3>&2
submitted=()
trap '((${#submitted[@]} == 0)) || scancel "${submitted[@]}" &>/dev/null' EXIT

# await TEXT runs shell text until it succeeds. It ends the session if that takes too long.
await() {
  local deadline=$((SECONDS + PATIENCE))
  until eval "$1"; do
    if ((SECONDS > deadline)); then
      echo "gave up waiting for: $1 (the last job is $id)" >&3
      exit 1
    fi
    sleep 0.5
  done
}

# submit ARGUMENT... calls sbatch, and sets id.
submit() {
  id=$(sbatch --parsable "$@") && submitted+=("$id")
}

# reach ID TEXT waits until squeue gives a state, or a state and a reason, such as "PENDING Dependency".
reach() {
  await "[[ \$(squeue -h -j $1 -o '%T %r' | sort -u) == '$2'* ]]"
}

# settle ID waits until a job has left the queue, and sacct has its end.
settle() {
  await "[[ -z \$(squeue -h -j $1 2>/dev/null) ]]"
  # Slurm writes a short job's end to its database at once, and its partition, its index and the rest within 5 s.
  if [[ -n $SLURM_CONF && $(squeue -h -t all -j "$1" -o %K) != N/A ]]; then sleep 6; fi
  await "sacct -X -n -P -j $1 -o Partition,State | awk '/^[|]|PENDING|RUNNING|REQUEUED/ { open = 1 } END { exit open || !NR }'"
}

# finish ID is settle, and prints how the job or each of its tasks has ended.
finish() {
  settle "$1"
  sacct -X -n -P -j "$1" -o JobID,State,ExitCode | sort -V
}

# run ARGUMENT... submits a job and finishes it.
run() {
  submit "$@" && finish "$id"
}

# batch ARGUMENT... runs a job, and prints its default output file too. On a busy machine Slurm's srun
# may say that it waits, because the end of the step before hasn't been noted yet.
batch() {
  run "$@" && sed -E '/^srun: (Job .* step creation .* disabled|Step created)/d' "slurm-$id.out"
}

# refused PATTERN COMMAND... runs a command, and prints its standard error only if that lacks a pattern.
refused() {
  local status=0
  "${@:2}" 2>~/refusal || status=$?
  grep -qiE -e "$1" ~/refusal || cat ~/refusal - <<<"(no match for $1)" >&2
  return $status
}
