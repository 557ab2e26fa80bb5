package jobspec

import "caravan/gangctl/internal/slurmjob"

// readSlurm sets Slurm for a job that has its meta key.
func (s *Spec) readSlurm(found *problems) {
	encoded, isSlurm := s.Source.Meta[slurmjob.MetaKey]
	if !isSlurm {
		return
	}
	var err error
	if s.Slurm, err = slurmjob.Decode(encoded); err != nil {
		found.add("%v; submit the job again with sbatch", err)
	}
}

// MembersCallController reports whether the job's members may read and change it, with their workload identities.
func (s *Spec) MembersCallController() bool { return s.Slurm != nil || s.Options.ReuseMembers }
