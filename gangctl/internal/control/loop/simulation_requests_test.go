package loop_test

import (
	"slices"
	"time"

	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/report"
)

// request is a user's action that the nomad command follows, through the proxy, until it has had its effect.
type request struct {
	userAction
	// index is the Raft index that the proxy asks about.
	index uint64
	// afterEnd says that the user had been told that the job's run had ended.
	afterEnd bool
	// version is that of the job right after a submission. looksLikeHold says that a controller has expected its
	// own held form as that very version.
	version       uint64
	looksLikeHold bool
	// answers has what controllers said whenever the command would have exited, without repeats. Like a sample, an
	// answer is a claim to be judged.
	answers []answer
}

type answer struct {
	at time.Time
	// removed says that the controller knew that Nomad no longer had the job. No command asks again after that.
	removed bool
	report.Progress
}

func (r *request) withdraws() bool { return r.kind == stopped || r.kind == purged }

// note keeps an answer that is new, and on which the command would exit.
func (r *request) note(said answer) {
	if !said.Seen || !said.Started && (!said.State.Ended() || said.State == "" && !said.removed) {
		return
	}
	if len(r.answers) > 0 {
		if last := r.answers[len(r.answers)-1]; last.removed || !said.removed && last.State == said.State && last.Started == said.Started {
			return
		}
	}
	r.answers = append(r.answers, said)
}

func (j *job) lastRequest() *request { return j.requests[len(j.requests)-1] }

// follow makes a request of the user's last action.
func (sim *simulation) follow(j *job, index uint64, afterEnd bool) {
	r := &request{userAction: j.actions[len(j.actions)-1], index: index, afterEnd: afterEnd}
	if stored := sim.storedJob(j); stored != nil && *stored.JobModifyIndex == index {
		r.version = *stored.Version
	}
	sim.mutex.Lock()
	defer sim.mutex.Unlock()
	if !j.plain {
		j.requests = append(j.requests, r)
	}
}

// askAboutRequests returns the progress of a job's last request. If that is a stop, the command that submitted the job may
// still wait too, and gets an answer as well. The caller holds the mutex.
func askAboutRequests(published *state.State, j *job) report.Progress {
	for _, r := range slices.Backward(j.requests) {
		if r.withdraws() {
			continue
		}
		p := query.Progress(published, j.key(), r.index)
		known := published.Jobs[j.key()]
		if !r.looksLikeHold && known != nil && known.Record != nil && r.version > 0 && known.Record.Current.OwnHoldVersion == r.version {
			r.looksLikeHold = true
		}
		r.note(answer{time.Now(), known == nil || known.Job == nil, p})
		if r == j.lastRequest() {
			return p
		}
		break
	}
	return query.Progress(published, j.key(), j.lastRequest().index)
}

// answerNewRequests asks a state about the requests of the last seconds that have no answer yet. It is called after
// each cycle, since a wrong answer may last for a much shorter time than lies between two samples.
func (sim *simulation) answerNewRequests(published *state.State) {
	sim.mutex.Lock()
	defer sim.mutex.Unlock()
	for _, j := range sim.jobs {
		if len(j.requests) > 0 && len(j.lastRequest().answers) == 0 && time.Since(j.lastRequest().at) < maxLag {
			askAboutRequests(published, j)
		}
	}
}
