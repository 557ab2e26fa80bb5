package loop_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/gangctl/internal/report"
	"caravan/internal/admission"
)

// scene is one controller on the model of Nomad and a fake clock, with a test between the two.
type scene struct {
	*testing.T
	nomad      *nomadtest.Nomad
	user       *api.Client
	controller *loop.Controller
	hooks      *checkingHooks
	// intercept, if set, answers a request of the controller in Nomad's place, unless it returns nil twice.
	intercept atomic.Pointer[interceptor]
}

type interceptor func(r *http.Request, body string) (*http.Response, error)

func (s *scene) RoundTrip(r *http.Request) (*http.Response, error) {
	if intercept := s.intercept.Load(); intercept != nil {
		var body []byte
		if r.GetBody != nil {
			reader, _ := r.GetBody() // It is in memory.
			body, _ = io.ReadAll(reader)
		}
		if response, err := (*intercept)(r, string(body)); response != nil || err != nil {
			return response, err
		}
	}
	return s.nomad.RoundTrip(r)
}

// inScene runs a test on two nodes of two GPUs, on which commands run for an hour.
func inScene(t *testing.T, test func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scene{T: t, nomad: nomadtest.New(1, 2, 2)}
		s.nomad.Program = func(nomadtest.Member) nomadtest.Program { return nomadtest.Program{Length: time.Hour} }
		s.user = nomadtest.Client(s.nomad)
		cfg := config.Default()
		cfg.Sched.MinRunTime = 0
		s.hooks = &checkingHooks{t: t}
		s.hooks.checks.Store(true)
		var err error
		s.controller, err = loop.New(cfg, nomad.New(nomadtest.Client(s)), hclog.New(&hclog.LoggerOptions{Output: t.Output()}), s.hooks)
		require.NoError(t, err)
		s.hooks.controller = s.controller
		ctx, cancel := context.WithCancel(t.Context())
		go s.nomad.Run(ctx)
		go s.controller.Run(ctx)
		defer time.Sleep(time.Minute)
		defer cancel()
		time.Sleep(time.Second)
		test(s)
	})
}

// submit submits a gang of members with a whole GPU each. meta has keys and values in turn.
func (s *scene) submit(id string, members, priority int, meta ...string) {
	spec := (&job{traits: traits{id: id}, priority: priority, groups: []group{{name: "a", count: members, milli: 1000}}}).spec()
	for pair := range slices.Chunk(meta, 2) {
		spec.SetMeta(pair[0], pair[1])
	}
	_, _, err := s.user.Jobs().Register(spec, nil)
	require.NoError(s, err)
}

func (s *scene) stop(id string) {
	_, _, err := s.user.Jobs().Deregister(id, false, nil)
	require.NoError(s, err)
}

// status must be answered at once.
func (s *scene) status(id string) *report.Job {
	asked := time.Now()
	published, err := s.controller.State(s.Context())
	require.NoError(s, err)
	require.Equal(s, asked, time.Now())
	return cmp.Or(query.Job(published, jobspec.Key{Namespace: api.DefaultNamespace, ID: id}), &report.Job{})
}

// runsWithin is time for Nomad's model to start a gang.
const runsWithin = 3 * time.Second

func (s *scene) start(id string, members, priority int, meta ...string) {
	s.submit(id, members, priority, meta...)
	time.Sleep(runsWithin)
	require.Equal(s, report.Running, s.status(id).State, s.status(id).Reason)
}

// hang leaves the requests that match unanswered. It returns once the first has come.
func (s *scene) hang(cause func(), matches func(request, body string) bool) {
	hanging := make(chan struct{})
	first := sync.OnceFunc(func() { close(hanging) })
	s.intercept.Store(new(interceptor(func(r *http.Request, body string) (*http.Response, error) {
		if !matches(r.Method+" "+r.URL.Path, body) {
			return nil, nil
		}
		first()
		<-r.Context().Done()
		return nil, r.Context().Err()
	})))
	cause()
	select {
	case <-hanging:
	case <-time.After(5 * time.Minute):
		require.Fail(s, "the controller never made the request")
	}
}

func TestACallThatHangsHoldsUpNoOtherGang(t *testing.T) {
	recordOf := func(id string) string { return record.Path(jobspec.Key{Namespace: api.DefaultNamespace, ID: id}) }
	nothing := func(*scene) {}
	for name, c := range map[string]struct {
		cause func(*scene)
		// The request that hangs has these in its method and path, and in its body.
		request, body string
	}{
		"a signal":               {func(s *scene) { s.submit("other", 1, 50, "gang_walltime", "1m", "gang_warn", "SIGUSR1@30s") }, "/signal", ""},
		"an admission":           {func(s *scene) { s.submit("other", 2, 50) }, "PUT /v1/jobs", `"other"`},
		"a record":               {func(s *scene) { s.stop("first") }, "PUT /v1/var/" + recordOf("first"), ""},
		"a gate":                 {func(s *scene) { s.submit("other", 2, 50) }, "PUT /v1/var/nomad/jobs/other/", ""},
		"the read after a stop":  {func(s *scene) { s.stop("first") }, "GET /v1/job/first", ""},
		"a preemptor's vetting":  {func(s *scene) { s.submit("other", 4, 60) }, "PUT /v1/jobs", `"other"`},
		"the history":            {func(s *scene) { s.stop("first"); time.Sleep(10 * time.Second); s.nomad.Collect() }, "/v1/var/caravan/history/", ""},
		"the usage":              {func(s *scene) { s.stop("first") }, "/v1/var/caravan/usage", ""},
		"the periodic listing":   {nothing, "GET /v1/evaluations", ""},
		"the sweep of variables": {nothing, "GET /v1/vars", ""},
	} {
		t.Run(name, func(t *testing.T) {
			inScene(t, func(s *scene) {
				s.start("first", 1, 50)
				s.hang(func() { c.cause(s) }, func(request, body string) bool {
					return strings.Contains(request, c.request) && strings.Contains(body, c.body)
				})
				s.start("new", 1, 70)
			})
		})
	}
}

func TestAPreemptorThatNomadDoesNotAnswerAboutHoldsUpNoOther(t *testing.T) {
	inScene(t, func(s *scene) {
		s.start("low", 2, 10)
		s.start("lower", 2, 5)
		s.hang(func() { s.submit("stuck", 2, 90) }, func(request, body string) bool { return request == "PUT /v1/jobs" && strings.Contains(body, `"stuck"`) })
		s.submit("urgent", 2, 80)
		time.Sleep(4 * runsWithin)
		assert.Equal(s, report.Running, s.status("urgent").State)
		assert.Equal(s, report.Running, s.status("low").State, "nobody is stopped for a job that Nomad hasn't accepted")
	})
}

func TestAJobWhoseStopCannotBeLookedUpHoldsUpNoPreemption(t *testing.T) {
	inScene(t, func(s *scene) {
		s.start("low", 2, 10)
		s.start("lower", 2, 5)
		s.hang(func() {
			_, _, err := s.user.Jobs().Deregister("lower", true, nil)
			require.NoError(s, err)
		}, func(request, _ string) bool { return request == "GET /v1/job/lower" })
		s.submit("urgent", 2, 80)
		time.Sleep(4 * runsWithin)
		assert.Equal(s, report.Running, s.status("urgent").State, s.status("urgent").Reason)
	})
}

func TestTheNextJobOfAPipelineKeepsItsPlaceWhileTheLastOnesEndIsSaved(t *testing.T) {
	for _, mode := range []string{"gang", "independent"} {
		t.Run(mode, func(t *testing.T) {
			inScene(t, func(s *scene) {
				s.start("first", 4, 50, "gang_mode", mode)
				s.submit("second", 4, 50, "gang_after_success", "first")
				time.Sleep(time.Second)
				s.submit("later", 4, 50)
				s.intercept.Store(new(interceptor(func(r *http.Request, _ string) (*http.Response, error) {
					if r.Method == http.MethodPut {
						time.Sleep(300 * time.Millisecond)
					}
					return nil, nil
				})))
				time.Sleep(time.Hour + time.Minute)
				assert.Equal(s, report.Running, s.status("second").State)
				assert.Equal(s, 0, s.status("later").Attempt)
			})
		})
	}
}

func TestNoMemberOfAStoppedArrayStartsWhileTheStopIsSaved(t *testing.T) {
	array := "PUT /v1/var/" + record.Path(jobspec.Key{Namespace: api.DefaultNamespace, ID: "array"})
	for _, hanging := range []string{array, "GET /v1/job/array"} {
		t.Run(hanging[:3], func(t *testing.T) {
			inScene(t, func(s *scene) {
				s.start("first", 4, 50)
				s.submit("array", 2, 50, "gang_mode", "independent")
				time.Sleep(runsWithin)
				s.hang(func() { s.stop("array") }, func(request, _ string) bool { return request == hanging })
				s.stop("first")
				time.Sleep(15 * time.Second)
				assert.Len(s, s.nomad.History(), 4, "only the members of the first job were ever placed")
			})
		})
	}
}

func TestAPreemptionThatArrivesLateIsRefused(t *testing.T) {
	inScene(t, func(s *scene) {
		s.start("victim", 4, 10)
		var late *http.Request
		delayed := make(chan struct{})
		s.intercept.Store(new(interceptor(func(r *http.Request, body string) (*http.Response, error) {
			if !strings.Contains(body, "preempted for") {
				return nil, nil
			}
			late = r.WithContext(s.Context())
			s.stop("urgent")
			close(delayed)
			return nil, errConnection
		})))
		s.submit("urgent", 4, 90)
		<-delayed
		s.intercept.Store(nil)
		time.Sleep(5 * time.Second)

		response, err := s.nomad.RoundTrip(late)
		require.NoError(s, err)
		require.NoError(s, response.Body.Close())
		assert.Equal(s, http.StatusConflict, response.StatusCode)
		require.NoError(s, s.controller.Update(s.Context(), jobspec.Key{Namespace: api.DefaultNamespace, ID: "victim"}, report.Update{Priority: new(20)}, ""))
		time.Sleep(time.Minute)
		assert.Equal(s, 1, s.status("victim").Attempt)
		assert.Equal(s, 20, s.status("victim").Priority)
	})
}

func TestAnAdmissionWhoseAnswerWasLostKeepsItsRoom(t *testing.T) {
	inScene(t, func(s *scene) {
		s.intercept.Store(new(interceptor(func(r *http.Request, body string) (*http.Response, error) {
			if r.URL.Path != "/v1/jobs" || !strings.Contains(body, `"first"`) {
				return nil, nil
			}
			s.intercept.Store(nil)
			time.AfterFunc(110*time.Millisecond, func() {
				if response, err := s.nomad.RoundTrip(r); assert.NoError(s, err) {
					assert.NoError(s, response.Body.Close())
				}
				s.submit("second", 4, 50)
			})
			return nil, errConnection
		})))
		s.start("first", 4, 50)
		second, _, err := s.user.Jobs().Info("second", nil)
		require.NoError(s, err)
		assert.Zero(s, *second.Version, "it was admitted to the same room")
	})
}

func TestAGangThatIsBeingReleasedRunsWithoutAReasonUnlessThatIsSlow(t *testing.T) {
	inScene(t, func(s *scene) {
		s.hang(func() { s.submit("a.b", 2, 50) }, func(_, body string) bool { return strings.Contains(body, admission.ReleaseSignal) })
		synctest.Wait()
		assert.Equal(s, report.Running, s.status("a.b").State)
		assert.Empty(s, s.status("a.b").Reason)
		time.Sleep(2 * time.Second)
		assert.Contains(s, s.status("a.b").Reason, "2 of 2 members are ready to start")
	})
}

// slowJobReads delays each read of a job whose ID starts with a prefix, as the lookup of its stop.
func (s *scene) slowJobReads(prefix string) {
	s.intercept.Store(new(interceptor(func(r *http.Request, _ string) (*http.Response, error) {
		if r.Method == http.MethodGet && strings.HasPrefix(r.URL.Path, "/v1/job/"+prefix) {
			time.Sleep(800 * time.Millisecond)
		}
		return nil, nil
	})))
}

func TestAReplicaWaitsForTheOneThatItReplacesWhileThatOnesStopIsLookedUp(t *testing.T) {
	inScene(t, func(s *scene) {
		service := &job{traits: traits{id: "web", service: true, independent: true}, priority: 50, groups: []group{{name: "a", count: 1, milli: 1000}}}
		for ; service.revision < 2; service.revision++ {
			_, _, err := s.user.Jobs().Register(service.spec(), nil)
			require.NoError(s, err)
			time.Sleep(30 * time.Second)
			s.slowJobReads(s.nomad.History()[0].Job)
		}
		members := s.nomad.History()
		require.Len(s, members, 2)
		assert.False(s, members[1].Placed.Before(members[0].Released), "the two ran side by side")
	})
}

func TestNobodyIsPreemptedForRoomThatAStopIsAboutToFree(t *testing.T) {
	inScene(t, func(s *scene) {
		s.start("stopped", 2, 20)
		s.start("low", 2, 10)
		s.slowJobReads("stopped")
		s.stop("stopped")
		s.submit("urgent", 2, 80)
		time.Sleep(time.Minute)
		assert.Equal(s, report.Running, s.status("urgent").State)
		assert.Equal(s, report.Running, s.status("low").State)
	})
}

func TestTheMembersOfAnArrayStartInOrderHoweverNomadAnswersTheirRegistrations(t *testing.T) {
	inScene(t, func(s *scene) {
		s.intercept.Store(new(interceptor(func(r *http.Request, body string) (*http.Response, error) {
			if r.URL.Path == "/v1/jobs" && strings.Contains(body, `"array/a-0-`) {
				time.Sleep(300 * time.Millisecond)
			}
			return nil, nil
		})))
		s.start("array", 16, 50, "gang_mode", "independent")
		var ranks []int
		for _, m := range s.status("array").Members {
			ranks = append(ranks, m.Rank)
		}
		assert.Equal(s, []int{0, 1, 2, 3}, ranks)
	})
}

func TestAJobThatIsSubmittedAgainNeverShowsItsLastOutcome(t *testing.T) {
	inScene(t, func(s *scene) {
		s.start("job", 1, 50)
		s.stop("job")
		time.Sleep(10 * time.Second)
		require.Equal(s, report.Cancelled, s.status("job").State)
		s.hang(func() { s.submit("job", 1, 50) }, func(request, _ string) bool { return strings.HasPrefix(request, "PUT /v1/var/caravan/jobs/") })
		synctest.Wait()
		assert.Equal(s, report.Queued, s.status("job").State)
	})
}

func TestCollectedJobsGetTheirEndingsStoredInBatches(t *testing.T) {
	const jobs, pages = 1000, 256
	inScene(t, func(s *scene) {
		s.hooks.checks.Store(false)
		for i := range jobs {
			s.submit(fmt.Sprint("job", i), 9, 50)
			s.stop(fmt.Sprint("job", i))
		}
		time.Sleep(10 * time.Second)
		var writes atomic.Int64
		s.intercept.Store(new(interceptor(func(r *http.Request, _ string) (*http.Response, error) {
			if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/history/") {
				writes.Add(1)
			}
			time.Sleep(time.Millisecond)
			return nil, nil
		})))
		s.nomad.Collect()
		time.Sleep(20 * time.Second)
		for i := range jobs {
			require.Equal(s, report.Cancelled, s.status(fmt.Sprint("job", i)).State)
		}
		records, _, err := s.user.Variables().PrefixList("caravan/jobs/", nil)
		require.NoError(s, err)
		assert.Empty(s, records)
		assert.Less(s, writes.Load(), int64(pages+jobs/8))
	})
}

func TestASlowStartUsesUpNoWalltime(t *testing.T) {
	const walltime = 5 * time.Second
	for name, members := range map[string]int{"without a gate": 1, "with a gate": 2} {
		t.Run(name, func(t *testing.T) {
			inScene(t, func(s *scene) {
				s.intercept.Store(new(interceptor(func(r *http.Request, body string) (*http.Response, error) {
					if r.Method == http.MethodPut && r.URL.Path == "/v1/jobs" {
						time.Sleep(walltime + time.Second)
					}
					return nil, nil
				})))
				s.submit("brief", members, 50, "gang_walltime", walltime.String())
				time.Sleep(time.Minute)
				status := s.status("brief")
				assert.Equal(s, "reached its walltime of 5s", status.Reason)
				assert.Equal(s, 1, status.Attempt)
				assert.InDelta(s, walltime.Seconds(), status.RunSeconds, 1)
			})
		})
	}
}
