package record

import (
	"regexp"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/slurmjob"
)

// Directory turns the accessors of tokens into owners. It never changes. The zero value is that of a
// cluster without ACLs.
type Directory struct {
	ACLs bool
	// Controller is the accessor of the leader's own token, or "" for a workload identity.
	Controller string
	Tokens     Tokens
	Naming     config.Owners
	// SlurmSecret is nil until a job of Slurm's commands has been numbered.
	SlurmSecret []byte
}

var accessorPattern = regexp.MustCompile(`(?i)^([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|` + nomad.AnonymousAccessor + `)$`)

// OwnerOf returns the owner of a token: its name if that is known and tells a person, and otherwise its accessor.
func (d Directory) OwnerOf(accessor string) Owner {
	name := d.Tokens[accessor].Name
	// A name that looks like an accessor could be that of somebody else's token.
	if name == "" || accessor == nomad.AnonymousAccessor || !jobspec.IsUserName(name) || accessorPattern.MatchString(name) || !d.Naming.UsesName(name) {
		return Owner{User: accessor}
	}
	return Owner{User: name}
}

// Current returns a stored owner as it is called now. A token that was known only by its accessor may since have been seen.
func (d Directory) Current(stored Owner) Owner {
	if stored.Unverified {
		return stored
	}
	return d.OwnerOf(stored.User)
}

// IsUser reports whether an accessor is that of a token which no controller has used.
func (d Directory) IsUser(accessor string) bool {
	return accessor != "" && accessor != d.Controller && !d.Tokens[accessor].Controller
}

// ClaimedOwner returns for whom a workload has submitted a job with sbatch, or nobody if the job has no valid claim.
func (d Directory) ClaimedOwner(job *jobspec.Job) Owner {
	claim, valid := slurmjob.ReadClaim(job.Login, d.SlurmSecret, job.Namespace, job.ID, job.Spec.Code)
	// A stop sets the time of submission anew.
	if !valid || !claim.Covers(job.Submitted) && !job.Stop {
		return Owner{}
	}
	return Owner{User: claim.Owner}
}
