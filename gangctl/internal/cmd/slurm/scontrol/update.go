package scontrol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
)

// edit is the changes of one update command.
type edit struct {
	report.Update
	labels slurmjob.Labels
	// sign is 1 or -1 if Walltime is to be added to the job's or taken from it, and otherwise 0.
	sign int
}

// setting is a key of the update command. It has either read, or the reason why it is refused.
type setting struct {
	keyword
	read    func(e *edit, value string) error
	refused string
}

const submitAgain = "that is a part of the submitted job, so cancel it and submit it again"

var settings = []setting{
	{keyword: keyword{name: "timelimit", least: 5}, read: (*edit).readTimeLimit},
	{keyword: keyword{name: "priority", least: 2}, read: func(e *edit, value string) error { return readNumber(&e.Priority, value) }},
	{keyword: keyword{name: "nice", least: 2}, read: func(e *edit, value string) error { return readNumber(&e.labels.Nice, cmp.Or(value, "100")) }},
	{keyword: keyword{name: "arraytaskthrottle", least: 10}, read: func(e *edit, value string) error { return readNumber(&e.MaxParallel, value) }},
	label("account", 1, func(l *slurmjob.Labels) **string { return &l.Account }),
	label("qos", 1, func(l *slurmjob.Labels) **string { return &l.QOS }),
	label("comment", 3, func(l *slurmjob.Labels) **string { return &l.Comment }),
	label("name", 2, func(l *slurmjob.Labels) **string { return &l.Name }),
	label("jobname", 4, func(l *slurmjob.Labels) **string { return &l.Name }),
	label("partition", 2, func(l *slurmjob.Labels) **string { return &l.Partition }),
	{keyword: keyword{name: "starttime", least: 6}, read: (*edit).readBegin},
	{keyword: keyword{name: "eligibletime", least: 2}, read: (*edit).readBegin},
	{keyword: keyword{name: "dependency", least: 3}, refused: submitAgain},
}

func label(name string, least int, field func(*slurmjob.Labels) **string) setting {
	return setting{keyword: keyword{name: name, least: least}, read: func(e *edit, value string) error {
		*field(&e.labels) = &value
		return nil
	}}
}

func readNumber(target **int, value string) error {
	number, err := strconv.ParseInt(value, 10, 32)
	if err != nil {
		return errors.New("write a whole number")
	}
	*target = new(int(number))
	return nil
}

func (e *edit) readTimeLimit(value string) error {
	e.sign = 0
	if value != "-1" && value != "" {
		if e.sign = map[byte]int{'+': 1, '-': -1}[value[0]]; e.sign != 0 {
			value = value[1:]
		}
	}
	limit, err := slurmjob.ParseTimeLimit(value)
	e.Walltime = &limit
	return err
}

func (e *edit) readBegin(value string) error {
	begin, err := slurmjob.ParseMoment(value, time.Now(), true)
	e.Begin = new(begin.UTC().Truncate(time.Second))
	return err
}

// splitSetting reads KEY=VALUE. It takes KEY+=VALUE as KEY=+VALUE.
func splitSetting(word string) (key, value string) {
	key, value, _ = strings.Cut(word, "=")
	bare := strings.TrimRight(key, "+-")
	return bare, key[len(bare):] + value
}

func update(ctx context.Context, s *view.Session, words []string) error {
	if len(words) == 0 {
		return view.Refuse(s.Run, "too few arguments for update keyword")
	}
	isJob := keyword{name: "jobid", least: 3}.is
	if len(words) > 1 && isJob(words[0]) {
		words = append([]string{"JobId=" + words[1]}, words[2:]...)
	}
	at := slices.IndexFunc(words, func(word string) bool {
		key, _ := splitSetting(word)
		return isJob(key)
	})
	if at < 0 {
		return errors.New("only jobs can be updated, so give JobId=: nodes are Nomad's, and partitions are in the controller's config")
	}
	e, err := readEdit(s, slices.Delete(slices.Clone(words), at, at+1))
	if err != nil {
		return err
	}
	ids, err := readJobs(ctx, s, words[at])
	if err != nil {
		return err
	}
	return changeJobs(ctx, s, ids, e.apply)
}

func readEdit(s *view.Session, words []string) (e edit, err error) {
	if len(words) == 0 {
		return e, view.Refuse(s.Run, "No changes specified")
	}
	for _, word := range words {
		key, value := splitSetting(word)
		i := slices.IndexFunc(settings, func(s setting) bool { return s.is(key) })
		if i < 0 || settings[i].refused != "" {
			_ = view.Refuse(s.Run, "Update of this parameter is not supported: %s", word)
			if i >= 0 {
				s.Say("%s", settings[i].refused)
			}
			return e, view.Refuse(s.Run, "Request aborted")
		}
		if value == "" && (settings[i].name == "partition" || strings.HasSuffix(settings[i].name, "name")) {
			return e, fmt.Errorf("%s needs a value", key)
		}
		if err := settings[i].read(&e, value); err != nil && settings[i].name == "timelimit" {
			return e, errors.New("Invalid TimeLimit value") //nolint:staticcheck // This is Slurm's message.
		} else if err != nil {
			return e, fmt.Errorf("%s: %w", word, err)
		}
	}
	return e, nil
}
