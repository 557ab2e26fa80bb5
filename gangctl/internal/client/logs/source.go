package logs

import (
	"context"
	"net/http"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// source is one allocation's logs.
type source struct {
	allocation
	member  report.Member
	streams []*stream
	// ended is when the allocation was first seen to have ended.
	ended time.Time
	// files and listErr are the result of the latest listing of the log folder.
	files   []api.AllocFileInfo
	listErr error
	warned  bool
}

// updateStatus records the member's status, and the time of its end. If the report no longer names the
// member, it asks Nomad, since the member may still be exiting.
func (s *source) updateStatus(ctx context.Context, reported string, jobEnded bool, now time.Time) {
	if reported == api.AllocClientStatusUnknown && !jobEnded {
		// Its node is disconnected, and the gang waits for it to come back.
		s.member.Status = reported
		return
	}
	if reported == "" && (isLive(s.member.Status) || s.member.Status == api.AllocClientStatusUnknown) {
		ctx, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		alloc, _, err := s.api.Allocations().Info(s.id, s.query(ctx))
		if err == nil {
			reported = alloc.ClientStatus
		} else if nomad.HTTPStatus(err) != http.StatusNotFound {
			return
		}
	}
	s.member.Status = reported
	if !isLive(reported) {
		s.ended = now
	}
}
