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
	// ended is when it was first seen to have ended.
	ended time.Time
	// files and failure are the latest listing.
	files   []api.AllocFileInfo
	failure error
	warned  bool
}

// noteStatus asks Nomad about a member that the report no longer names, since it may still be exiting.
func (s *source) noteStatus(ctx context.Context, reported string, jobEnded bool, now time.Time) {
	if reported == api.AllocClientStatusUnknown && !jobEnded {
		// Its node is disconnected, and the gang waits for it to come back.
		s.member.Status = reported
		return
	}
	if reported == "" && (live(s.member.Status) || s.member.Status == api.AllocClientStatusUnknown) {
		ctx, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		alloc, _, err := s.api.Allocations().Info(s.id, s.query(ctx))
		if err == nil {
			reported = alloc.ClientStatus
		} else if nomad.Status(err) != http.StatusNotFound {
			return
		}
	}
	if s.member.Status = reported; !live(reported) {
		s.ended = now
	}
}
