package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// AdviceTimeout is how long a submission waits for an answer that it needs only for its warnings.
const AdviceTimeout = 3 * time.Second

// Warnings prints each of a job's warnings once, however many places it comes from.
type Warnings struct {
	to     io.Writer
	prefix string
	shown  map[string]bool
	// sharesNode is set once a warning that begins with report.MembersShareNode has been seen.
	sharesNode bool
}

// NewWarnings returns a Warnings that prints to the given writer.
func NewWarnings(to io.Writer) *Warnings { return NewWarningsAfter(to, "Warning: ") }

// NewWarningsAfter is NewWarnings with other words before each warning.
func NewWarningsAfter(to io.Writer, prefix string) *Warnings {
	return &Warnings{to: to, prefix: prefix, shown: map[string]bool{}}
}

// Print prints the warnings that haven't been printed yet.
func (w *Warnings) Print(warnings ...string) {
	for _, warning := range warnings {
		w.sharesNode = w.sharesNode || strings.HasPrefix(warning, report.MembersShareNode)
		superseded := w.sharesNode && strings.HasPrefix(warning, report.MembersMayShareNode)
		if !w.shown[warning] && !superseded {
			fmt.Fprintln(w.to, report.Printable(w.prefix+warning))
		}
		w.shown[warning] = true
	}
}

// Register submits a job in the user's name, and prints the warnings of Nomad, of the jobspec and of the controller.
func Register(ctx context.Context, client *remote.Client, submission nomad.Submission, warnings *Warnings) error {
	if err := CheckWalltime(ctx, client, submission.Job); err != nil {
		return err
	}
	aboutOwner := introduce(ctx, client, &submission)
	fromNomad, err := client.Nomad.SubmitForUser(ctx, submission)
	if err != nil {
		return err
	}
	warnings.Print(aboutOwner...)
	warnings.Print(fromNomad...)
	// The job is accepted. A failure from here on only hides warnings, which gangctl status still
	// shows.
	ctx, cancel := context.WithTimeout(ctx, AdviceTimeout)
	defer cancel()
	job := submission.Job
	// Nomad's copy has the defaults filled in, as the one that the controller judges.
	if stored, err := client.Nomad.Job(ctx, job.Key); err == nil && stored != nil && stored.Spec != nil {
		job = stored
	}
	warnings.Print(job.Spec.Differences()...)
	if status, err := client.JobFromController(ctx, job.Key); err == nil {
		warnings.Print(status.Warnings...)
	}
	return nil
}

// CheckWalltime refuses a job whose queue doesn't allow its walltime. If no controller says so, the job is
// accepted, and turns out invalid later if it is.
func CheckWalltime(ctx context.Context, client *remote.Client, job *jobspec.Job) error {
	ctx, cancel := context.WithTimeout(ctx, AdviceTimeout)
	defer cancel()
	if refusal, _ := client.WalltimeRefusal(ctx, job); refusal != "" { // Without an answer there is no refusal.
		return fmt.Errorf("the job is invalid: %s", refusal)
	}
	return nil
}

// introduce makes the user's token known to the controller, and gives the submission the login name where Nomad
// has no ACLs. It returns a warning if the job may not become the user's, or replaces somebody else's.
func introduce(ctx context.Context, client *remote.Client, submission *nomad.Submission) []string {
	if claim := client.OwnerClaim(submission.Job); claim != "" {
		submission.Login = claim
		return nil
	}
	identity, err := client.Identity(ctx)
	switch {
	case err == nil:
		if identity.Unverified {
			submission.Login = cmp.Or(identity.User, client.Login())
		}
		return takeoverWarnings(ctx, client, submission, identity)
	case errors.Is(err, remote.ErrOldController):
		return []string{"the controller is of an older release, and records no owner for the job"}
	}
	if token, errToken := client.OwnToken(ctx); token == nil && errToken == nil {
		submission.Login = client.Login()
		return nil
	}
	return []string{fmt.Sprintf("unless a controller has seen your token before, the job will belong to the token's accessor ID and not to your name: %v", err)}
}

func takeoverWarnings(ctx context.Context, client *remote.Client, submission *nomad.Submission, submitter report.Identity) []string {
	if submission.OnlyNew {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, AdviceTimeout)
	defer cancel()
	if present, err := client.JobFromController(ctx, submission.Job.Key); err == nil && !present.State.Ended() {
		if warning := report.TakeoverWarning(present.ID, present.User, submitter); warning != "" {
			return []string{warning}
		}
	}
	return nil
}
