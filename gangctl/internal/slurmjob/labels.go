package slurmjob

import (
	"cmp"
	"fmt"
	"strconv"
)

// Labels are changes to how Slurm's commands show a job. They decide nothing: what an account, a QOS or a nice value
// means is changed along with them, as the job's queue and priority. Nil fields stay as they were submitted.
type Labels struct {
	Name    *string `json:"name,omitempty"`
	Comment *string `json:"comment,omitempty"`
	Account *string `json:"account,omitempty"`
	QOS     *string `json:"qos,omitempty"`
	// Partition must have the node pool of the one that was submitted.
	Partition *string `json:"partition,omitempty"`
	Nice      *int    `json:"nice,omitempty"`
}

// With returns the labels with later changes. Either may be nil.
func (l *Labels) With(later *Labels) *Labels {
	if l == nil || later == nil {
		return cmp.Or(l, later)
	}
	return &Labels{
		Name: cmp.Or(later.Name, l.Name), Comment: cmp.Or(later.Comment, l.Comment), Account: cmp.Or(later.Account, l.Account),
		QOS: cmp.Or(later.QOS, l.QOS), Partition: cmp.Or(later.Partition, l.Partition), Nice: cmp.Or(later.Nice, l.Nice),
	}
}

// Apply returns a job and its name as they are to be shown. l may be nil.
func (l *Labels) Apply(job *Job, name string) (*Job, string) {
	if l == nil {
		return job, name
	}
	shown := *job
	shown.Comment, shown.Account = *cmp.Or(l.Comment, &job.Comment), *cmp.Or(l.Account, &job.Account)
	shown.QOS, shown.Nice = *cmp.Or(l.QOS, &job.QOS), *cmp.Or(l.Nice, &job.Nice)
	shown.Partition = *cmp.Or(l.Partition, &job.Partition)
	return &shown, *cmp.Or(l.Name, &name)
}

func (l *Labels) texts() []*string {
	return []*string{l.Name, l.Comment, l.Account, l.QOS, l.Partition}
}

// Describe returns a few words for each change. l may be nil.
func (l *Labels) Describe() (changes []string) {
	if l == nil {
		return nil
	}
	for i, text := range l.texts() {
		if text != nil {
			changes = append(changes, []string{"name ", "comment ", "account ", "qos ", "partition "}[i]+*text)
		}
	}
	if l.Nice != nil {
		changes = append(changes, "nice "+strconv.Itoa(*l.Nice))
	}
	return changes
}

// Check refuses labels for which a job's record has no room. l may be nil.
func (l *Labels) Check() error {
	const longest = 1024
	if l == nil {
		return nil
	}
	for _, text := range l.texts() {
		if text != nil && len(*text) > longest {
			return fmt.Errorf("%.20q has %d bytes, and a name or a comment may have %d", *text, len(*text), longest)
		}
	}
	return nil
}
