package nomad_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

func TestAStopWhoseEventComesBeforeItsCommit(t *testing.T) {
	stopped := strings.Replace(job, `"ModifyIndex": 5`, `"ModifyIndex": 9, "Stop": true`, 1)
	client := serve(t, func(path string) string {
		switch path {
		case "/v1/event/stream":
			return `{"Index": 9, "Events": [{"Topic": "Job", "Type": "JobDeregistered", "Payload": {"Job": ` + stopped + "}}]}\n"
		case "/v1/job/train?index=8":
			return stopped
		}
		return cmp.Or(map[string]string{"/v1/job/train": job}[path], "[]")
	})
	events, mirror := make(chan nomad.Events, 1), nomad.NewMirror()
	require.ErrorContains(t, client.Follow(t.Context(), events), "EOF")
	answerAll(t, mirror, mirror.Apply(<-events))
	require.True(t, mirror.Entry(jobspec.Key{Namespace: "default", ID: "train"}).Job.Stop)
}

func answerAll(t *testing.T, mirror *nomad.Mirror, lookups []nomad.Lookup) {
	for _, lookup := range lookups {
		answer, err := lookup.Run(t.Context())
		require.NoError(t, err)
		mirror.ApplyAnswer(answer)
	}
}
