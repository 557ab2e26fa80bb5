package replay

// askedWalltime returns the walltime that a job asks for with all that it has left to do, or 0.
func (r *run) askedWalltime(j *job) float64 {
	switch {
	case r.WalltimeFactor > 0:
		// A job of no duration still needs a walltime, and 0 would be none.
		return max(r.WalltimeFactor*j.longestRun(), 1e-3)
	case r.WalltimeFactor == 0 && j.Walltime > 0:
		return max(j.Walltime-j.walltimeUsed, 1e-3)
	}
	return 0
}

// walltime returns the one that a job asks for, or else what is left of its queue's default.
func (r *run) walltime(j *job) float64 {
	if asked := r.askedWalltime(j); asked > 0 {
		return asked
	}
	if byDefault := r.Config.Walltimes(j.gang.Queue).Default; byDefault > 0 {
		return max(byDefault-j.walltimeUsed, 1e-3)
	}
	return 0
}

// refused reports whether a job's queue doesn't allow its walltime. It then never starts.
func (r *run) refused(j *job) bool {
	return r.Config.Walltimes(j.gang.Queue).Check(r.walltime(j)) != nil
}
