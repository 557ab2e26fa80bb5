package driver

import (
	"errors"
	"fmt"
	"time"

	"caravan/internal/userproof"
)

// needsProof reports whether the node runs the task's command only on the controller's proof of its user.
func (t *task) needsProof() bool {
	return t.Plugin.WantsProof() && t.UserName() != t.Plugin.DefaultUser
}

// lacksProof reports whether it needs one, and this start of the task has had none.
func (t *task) lacksProof() bool { return t.needsProof() && !t.State.Proven(t.id()) }

// checkUser refuses a task at once for which no proof can come.
func (t *task) checkUser() error {
	if t.needsProof() && !t.AsOwner {
		return fmt.Errorf("refused to run as %q: this node runs a task as anybody but %q only for the owner of a Caravan job; "+
			"leave user out, and submit the job with gangctl to a controller that has unix_users", t.UserName(), t.Plugin.DefaultUser)
	}
	return nil
}

// takeProof answers userproof.Signal, which may come more than once.
func (t *task) takeProof(signal string) error {
	if !t.lacksProof() {
		return nil
	}
	keys, err := t.Plugin.ProofKeys()
	if err != nil {
		return err
	}
	claim := userproof.Claim{Alloc: t.Nomad.GetAllocId(), Task: t.Nomad.GetName(), User: t.UserName(), Started: t.startedAt}
	if err := userproof.Check(keys, signal, claim); err != nil {
		return err
	}
	if err := t.State.MarkProven(t.id()); err != nil {
		return fmt.Errorf("record the proof of the task's user: %w", err)
	}
	return nil
}

// awaitProof returns when the task has what proof it needs, has ended, or has waited too long.
func (t *task) awaitProof() {
	deadline := time.Now().Add(t.Plugin.ProofTimeout)
	t.poll(func() bool { return !t.lacksProof() || time.Now().After(deadline) })
}

func (t *task) errNoProof() error {
	return fmt.Errorf("refused to run as %q: no proof came within %s that a controller admitted this task for that user; "+
		`if the job is that user's own, have the operator run "gangctl doctor"`, t.UserName(), t.Plugin.ProofTimeout)
}

// checkScript refuses a script check that was added to a task after its proof.
func (t *task) checkScript(argv []string) error {
	if !t.needsProof() || !t.AsOwner || t.admission.Owner.HasScript(argv, t.Nomad.GetEnv()) {
		return nil
	}
	return errors.New("refused a script that the job didn't have when it was admitted, as the task runs as its owner; " +
		"start the job anew, and use only the task's variables in the script's command")
}
