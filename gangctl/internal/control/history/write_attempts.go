package history

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
)

func (a *Attempt) key() string { return key(a.Run + "/" + a.ID) }

// storedMember is a member with the key of its attempt.
type storedMember struct {
	Member
	attempt string
}

func (t *tx) members(ctx context.Context, q *statement, where string) (members []storedMember, err error) {
	var attempt string
	var entry []byte
	err = t.each(ctx, q, `SELECT attempt, entry FROM members WHERE `+where, []any{&attempt, &entry}, func() error {
		members = append(members, storedMember{attempt: attempt})
		return json.Unmarshal(entry, &members[len(members)-1].Member)
	})
	return members, err
}

// attemptsWrite is the work of writing a batch's attempts. Its maps are by key.
type attemptsWrite struct {
	*tx
	attempts map[string]Attempt
	members  map[string]storedMember
	// charged has the keys of those members that were stored before, and so may have charges.
	charged []string
}

// writeAttempts stores attempts and members, and makes the charges of those members anew.
func (t *tx) writeAttempts(ctx context.Context, batch Batch) error {
	if len(batch.Attempts) == 0 {
		return nil
	}
	w := &attemptsWrite{tx: t, attempts: map[string]Attempt{}, members: map[string]storedMember{}}
	if err := w.load(ctx, batch.Attempts); err != nil {
		return err
	}
	// All members of an attempt whose payer has changed are charged anew, also those that the batch lacks.
	if otherPayer := w.merge(batch.Attempts); len(otherPayer) > 0 {
		if err := w.loadMembers(ctx, "attempt", otherPayer); err != nil {
			return err
		}
	}
	if err := w.storeAttempts(ctx); err != nil {
		return err
	}
	return w.storeMembers(ctx)
}

func (w *attemptsWrite) load(ctx context.Context, given []Attempt) error {
	var attemptKeys, memberKeys []string
	for _, a := range given {
		attemptKeys = append(attemptKeys, a.key())
		for _, m := range a.Members {
			memberKeys = append(memberKeys, key(m.AllocID))
		}
	}
	if err := w.loadMembers(ctx, "alloc_id", memberKeys); err != nil {
		return err
	}
	for _, m := range w.members {
		attemptKeys = append(attemptKeys, m.attempt)
	}
	q := w.statement()
	stored, err := entries[Attempt](ctx, w.tx, q, `SELECT entry FROM attempts WHERE `+q.in("id", attemptKeys))
	for _, a := range stored {
		w.attempts[a.key()] = a
	}
	return err
}

func (w *attemptsWrite) loadMembers(ctx context.Context, by string, values []string) error {
	q := w.statement()
	stored, err := w.tx.members(ctx, q, q.in(by, values))
	for _, m := range stored {
		if _, known := w.members[key(m.AllocID)]; !known {
			w.members[key(m.AllocID)], w.charged = m, append(w.charged, key(m.AllocID))
		}
	}
	return err
}

// merge returns the keys of the attempts whose payer has changed.
func (w *attemptsWrite) merge(given []Attempt) (otherPayer []string) {
	for _, a := range given {
		for _, m := range a.Members {
			m.Stdout, m.Stderr, m.Utilisation = nil, nil, validUtilisation(m.Utilisation)
			merged := storedMember{m, a.key()}
			if old, found := w.members[key(m.AllocID)]; found {
				merged = storedMember{mergeMember(old.Member, m), old.attempt}
			}
			w.members[key(m.AllocID)] = merged
		}
		a.Members = nil
		if old, found := w.attempts[a.key()]; found {
			if a = mergeAttempt(old, a); payerOf(&a) != payerOf(&old) {
				otherPayer = append(otherPayer, a.key())
			}
		}
		w.attempts[a.key()] = a
	}
	return otherPayer
}

func (w *attemptsWrite) storeAttempts(ctx context.Context) error {
	rows := rowsByKey{}
	for id, a := range w.attempts {
		entry, err := json.Marshal(a)
		if err != nil {
			return err
		}
		rows.set(id, key(a.Run), a.Number, microsOrNotYet(a.Started), microsOrNotYet(a.Ended), string(entry))
	}
	return w.upsert(ctx, "attempts", "id, run, number, started, ended, entry", rows)
}

func (w *attemptsWrite) storeMembers(ctx context.Context) error {
	rows, runs := rowsByKey{}, map[string]bool{}
	var charges []charge
	for id, m := range w.members {
		entry, err := json.Marshal(m.Member)
		if err != nil {
			return err
		}
		attempt := w.attempts[m.attempt]
		rows.set(id, m.attempt, microsOrNotYet(m.Released), string(entry))
		runs[key(attempt.Run)] = true
		charges = append(charges, chargesOf(&attempt, m.Member)...)
	}
	if err := w.upsert(ctx, "members", "alloc_id, attempt, ended, entry", rows); err != nil {
		return err
	}
	return w.replaceCharges(ctx, slices.Collect(maps.Keys(runs)), w.charged, charges)
}
