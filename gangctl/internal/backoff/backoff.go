// Package backoff spaces out the tries of something that fails.
package backoff

import (
	"context"
	"time"
)

// Longer returns the wait for the next try: twice the previous wait, kept between least and most. Pass
// 0 as the previous wait for the first.
func Longer(wait, least, most time.Duration) time.Duration { return min(max(2*wait, least), most) }

// Sleep waits for a time, and reports false if the context ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
