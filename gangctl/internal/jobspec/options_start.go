package jobspec

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"caravan/internal/sched"
)

// This file has the values of the options that say when a job may start, and who is told of it.

// The keys that other packages name.
const (
	BeginKey     = "gang_begin"
	PausedKey    = "gang_paused"
	RequeueKey   = "gang_requeue"
	AfterModeKey = "gang_after_mode"
)

func moment(target *time.Time) *optionValue {
	return &optionValue{Syntax{Kind: Moment}, func(text string) error {
		parsed, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return errors.New("write a time with its zone, such as 2027-03-01T22:00:00+01:00")
		}
		*target = parsed.UTC()
		return nil
	}}
}

var delaySuffix = regexp.MustCompile(`\+[0-9]+$`)

// CutDelay splits an entry of gang_after_start into the job and its "+MINUTES", which may be "".
func CutDelay(entry string) (job, delay string) {
	delay = delaySuffix.FindString(entry)
	return strings.TrimSuffix(entry, delay), delay
}

// startList is a jobList in which each job may have +MINUTES.
func startList(target *[]After) *optionValue {
	const mostMinutes = 366 * 24 * 60
	return &optionValue{Syntax{Kind: JobList, Delays: true}, func(text string) error {
		var entries []After
		if err := jobList(&entries, sched.AfterStart).read(text); err != nil {
			return err
		}
		for _, after := range entries {
			job, delay := CutDelay(after.Job)
			minutes, err := strconv.Atoi(delay)
			if job == "" || delay != "" && (err != nil || minutes > mostMinutes) {
				return fmt.Errorf("write each job as ID or ID+MINUTES, with at most %d minutes", mostMinutes)
			}
			after.Job, after.Delay = strings.TrimSpace(job), time.Duration(minutes)*time.Minute
			*target = append(*target, after)
		}
		return nil
	}}
}

// line is text that a receiver may put into a header of a mail.
func line(target *string) *optionValue {
	return &optionValue{Syntax{Kind: Name}, func(text string) error {
		if !IsUserName(text) {
			return fmt.Errorf("write 1 to %d bytes without control characters", maxUserBytes)
		}
		*target = text
		return nil
	}}
}

var wordsWithCommas = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w.-]{1,32}(,[\w.-]{1,32}){0,31}$`) })

func wordList(target *string) *optionValue {
	return &optionValue{Syntax{Kind: Name}, func(text string) error {
		if !wordsWithCommas().MatchString(text) {
			return errors.New("write up to 32 words with only commas between them, such as BEGIN,END,FAIL")
		}
		*target = text
		return nil
	}}
}

// checkStart adds the problems of these options that only the whole job shows.
func (s *Spec) checkStart(found *problems) {
	if s.Options.NoRequeue && s.Service() {
		found.add(`a service is meant to run for ever, and %s = "false" would end it at the first drain: remove the key`, RequeueKey)
	}
	if s.Options.AfterAnyOne && len(s.Options.AfterMembers) > 0 {
		found.add(`%s = "any" is about the whole job, and gang_after_member about each member: keep one`, AfterModeKey)
	}
}
