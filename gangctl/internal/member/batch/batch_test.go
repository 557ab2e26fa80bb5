package batch

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/slurmjob"
)

func TestHostsAreNamesOnlyIfAllResolve(t *testing.T) {
	known := func(_ context.Context, name string, askDNS bool) bool {
		return name == "in-hosts" || askDNS && slices.Contains([]string{"a", "b"}, name)
	}
	routed, loopback := []string{"192.0.2.1", "192.0.2.2"}, []string{"127.0.0.2", "127.0.0.3"}
	assert.Equal(t, []string{"a", "b"}, hostNames(t.Context(), []string{"a", "b"}, routed, known))
	assert.Equal(t, routed, hostNames(t.Context(), []string{"a", "c"}, routed, known))
	assert.Equal(t, routed, hostNames(t.Context(), []string{"a", "a"}, routed, known))
	assert.Equal(t, loopback, hostNames(t.Context(), []string{"a", "b"}, loopback, known), "DNS is not asked")
	assert.Equal(t, []string{"in-hosts"}, hostNames(t.Context(), []string{"in-hosts"}, loopback[:1], known))
}

type statusFunc func() (Status, error)

func (statusFunc) Key(context.Context) ([]byte, error)      { return nil, assert.AnError }
func (f statusFunc) Status(context.Context) (Status, error) { return f() }

func TestTheWarningFollowsTheTimeLimit(t *testing.T) {
	for name, c := range map[string]struct {
		submitted, before, after, want time.Duration
	}{
		"no controller answers":        {submitted: time.Hour, want: 59 * time.Minute},
		"the limit is the queue's":     {before: time.Hour, after: time.Hour, want: 59 * time.Minute},
		"the limit is raised":          {submitted: time.Hour, before: time.Hour, after: 2 * time.Hour, want: 119 * time.Minute},
		"the limit is lowered":         {submitted: time.Hour, before: time.Hour, after: 40 * time.Minute, want: 39 * time.Minute},
		"the controller then goes":     {submitted: time.Hour, before: 2 * time.Hour, want: 119 * time.Minute},
		"it is due from the beginning": {submitted: time.Minute, want: 5 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &supervisor{began: time.Now(), job: &slurmjob.Job{
				WalltimeSeconds: int(c.submitted.Seconds()), Warning: &slurmjob.Warning{Signal: "SIGUSR1", SecondsBefore: 60, BatchOnly: true},
			}}
			s.Controller = statusFunc(func() (Status, error) {
				limit := c.before
				if time.Since(s.began) > 30*time.Minute {
					limit = c.after
				}
				if limit == 0 {
					return Status{}, assert.AnError
				}
				return Status{Deadline: s.began.Add(limit)}, nil
			})
			assert.Equal(t, slurmjob.SignalRequest{Signal: "SIGUSR1", Scope: slurmjob.ToBatch}, <-s.awaitWarning(t.Context()), name)
			assert.Equal(t, c.want, time.Since(s.began), name)
		})
	}
}

func TestTheFirstLineIsReadAsLinuxDoes(t *testing.T) {
	assert.Equal(t, []string{"/bin/bash", "job"}, interpreterLine("#!/bin/bash \ntrue", "job"))
	assert.Equal(t, []string{"/usr/bin/env", "-S python -u", "job"}, interpreterLine("#! /usr/bin/env\t-S python -u\n", "job"))
	assert.Equal(t, []string{"/usr/bin/perl", "-l", "job"}, interpreterLine("#!/usr/bin/perl -l\n", "job"))
	assert.Equal(t, []string{"/bin/bash", "-le", "-c"}, interpreterLine("#!/bin/bash -le\n", "job")[:3])
}
