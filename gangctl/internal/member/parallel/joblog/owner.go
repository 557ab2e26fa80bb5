package joblog

import (
	"encoding/json"
	"fmt"
	"os"
)

const ownerVersion = 1

// Owner names the run that writes a log. It is kept beside the log, so that a restarted gang
// resumes from its own log and never from one that another job left there.
type Owner struct {
	Version int    `json:"version"`
	Job     string `json:"job"`
	// Command is a digest of the command and of its sources' names.
	Command string `json:"command"`
	Attempt int    `json:"attempt"`
}

func ownerPath(log string) string { return log + ".gang" }

// Continues reports whether an earlier attempt of the same run wrote the log.
func (o Owner) Continues(log string) bool {
	var last Owner
	data, err := os.ReadFile(ownerPath(log))
	if err != nil || json.Unmarshal(data, &last) != nil {
		return false
	}
	return last.Version == ownerVersion && last.Job == o.Job && last.Command == o.Command && last.Attempt < o.Attempt
}

// Claim records that o writes the log from now on.
func (o Owner) Claim(log string) error {
	o.Version = ownerVersion
	path := ownerPath(log)
	data, err := json.Marshal(o)
	if err == nil {
		err = os.WriteFile(path+".new", append(data, '\n'), 0o666)
	}
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil {
		return fmt.Errorf("record which gang writes the job log: %w", err)
	}
	return nil
}
