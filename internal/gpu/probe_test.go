package gpu

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// firstHangs has two GPUs, of which the first answers only once released is closed.
type firstHangs struct {
	Library
	released chan struct{}
}

func (firstHangs) Count() (int, error)           { return 2, nil }
func (firstHangs) Status(string) (Status, error) { return Status{}, ErrLost }

func (f firstHangs) Describe(index int) (Info, error) {
	if index == 0 {
		<-f.released
	}
	return Info{UUID: fmt.Sprint("GPU-", index), Model: "H100"}, nil
}

func TestProbeOutlastsAGPUThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		library := firstHangs{released: make(chan struct{})}
		defer close(library.released)
		found, err := Probe(library, time.Second)
		require.NoError(t, err)
		require.Equal(t, []Probed{{LeftOut: "it didn't answer within 1s"}, {Index: 1, UUID: "GPU-1", Model: "H100"}}, found)
	})
}
