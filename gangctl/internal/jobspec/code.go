package jobspec

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// codeFingerprint returns a hash of all that decides which commands a job runs, and with what input. It leaves
// out counts, resources and placement, and what Nomad fills in. Records store it, so it must never change for a
// given job.
func codeFingerprint(job *api.Job) string {
	hash := sha256.New()
	writeValues(hash, valueOr(job.Name, ""), job.Meta, string(job.Payload))
	for _, group := range job.TaskGroups {
		writeValues(hash, "group", valueOr(group.Name, ""), group.Meta)
		writeScriptChecks(hash, group.Services)
		for _, name := range slices.Sorted(maps.Keys(group.Volumes)) {
			writeValues(hash, "volume", name, group.Volumes[name].Type, group.Volumes[name].Source)
		}
		for _, network := range group.Networks {
			if dns := network.DNS; dns != nil {
				writeValues(hash, "dns", dns.Servers, dns.Searches, dns.Options)
			}
		}
		for _, task := range group.Tasks {
			writeTaskCode(hash, task)
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

func writeTaskCode(w io.Writer, task *api.Task) {
	var config []byte
	if len(task.Config) > 0 {
		config, _ = json.Marshal(task.Config) // It was decoded from JSON.
	}
	writeValues(w, "task", task.Name, task.Driver, task.User, config, task.Env, task.Meta, valueOr(task.DispatchPayload, api.DispatchPayloadConfig{}).File)
	writeScriptChecks(w, task.Services)
	for _, t := range task.Templates {
		t := valueOr(t, api.Template{})
		script := valueOr(t.ChangeScript, api.ChangeScript{})
		writeValues(w, "template", valueOr(t.EmbeddedTmpl, ""), valueOr(t.SourcePath, ""), valueOr(t.DestPath, ""),
			fmt.Sprint(valueOr(t.Envvars, false)), valueOr(script.Command, ""), script.Args,
			cmp.Or(valueOr(t.LeftDelim, ""), "{{"), cmp.Or(valueOr(t.RightDelim, ""), "}}"), cmp.Or(valueOr(t.Perms, ""), "0644"))
	}
	for _, a := range task.Artifacts {
		a := valueOr(a, api.TaskArtifact{})
		writeValues(w, "artifact", valueOr(a.GetterSource, ""), valueOr(a.RelativeDest, ""), a.GetterOptions, a.GetterHeaders,
			fmt.Sprint(valueOr(a.GetterInsecure, false)))
	}
	for _, a := range task.Actions {
		a := valueOr(a, api.Action{})
		writeValues(w, "action", a.Name, a.Command, a.Args)
	}
	for _, m := range task.VolumeMounts {
		m := valueOr(m, api.VolumeMount{})
		writeValues(w, "mount", valueOr(m.Volume, ""), valueOr(m.Destination, ""))
	}
}

func writeScriptChecks(w io.Writer, services []*api.Service) {
	for _, service := range services {
		for _, check := range valueOr(service, api.Service{}).Checks {
			if check.Command != "" {
				writeValues(w, "check", check.Command, check.Args)
			}
		}
	}
}

// writeValues writes texts, and lists and maps of them, so that no others give the same bytes.
func writeValues(w io.Writer, values ...any) { fmt.Fprintf(w, "%q\n", values) }

// Derives reports whether a job runs the code that this one gives its derived job with an ID. Anybody can submit
// a job under such an ID.
func (s *Spec) Derives(id DerivedID, other *Spec) bool {
	var raw []byte
	var err error
	switch group := s.GroupIndex(id.Group); {
	case s.Kind == Launch:
		raw, err = s.Derive(id, 0)
	case s.Kind != Independent || group < 0:
		return false
	case s.Service():
		raw, err = s.DeriveAgain(id, other)
	case id.Number >= s.Groups[group].Count:
		return false
	default:
		raw, err = s.Derive(id, s.firstRank(group)+id.Number)
	}
	var derived api.Job
	return err == nil && json.Unmarshal(raw, &derived) == nil && codeFingerprint(&derived) == other.Code
}

// firstRank returns the rank of a group's first member.
func (s *Spec) firstRank(group int) int {
	rank := 0
	for _, earlier := range s.Groups[:group] {
		rank += earlier.Count
	}
	return rank
}
